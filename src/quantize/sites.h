// What the quantizer knows of a decoder layer. A *site* is the linear layers that share one input.
// Engines fuse them, so they share their input scale, and are quantized or excluded together.
#pragma once

#include <array>
#include <string>
#include <vector>

namespace octavo {

// In the order in which a layer stores and runs them.
enum Site { kQueryKeyValue, kAttentionOutput, kGateUp, kDown };

inline constexpr std::array kSites = {kQueryKeyValue, kAttentionOutput, kGateUp, kDown};

template <class Value>
using PerSite = std::array<Value, kSites.size()>;

struct LayerNames {
  explicit LayerNames(const std::string& layer)
      : attention(layer + ".self_attn"),
        query(attention + ".q_proj"),
        key(attention + ".k_proj"),
        value(attention + ".v_proj"),
        up(layer + ".mlp.up_proj"),
        query_norm(attention + ".q_norm.weight"),
        key_norm(attention + ".k_norm.weight"),
        modules{{{query, key, value},
                 {attention + ".o_proj"},
                 {layer + ".mlp.gate_proj", up},
                 {layer + ".mlp.down_proj"}}},
        input_norms{layer + ".input_layernorm.weight", "",
                    layer + ".post_attention_layernorm.weight", ""} {}

  std::string attention;
  std::string query;
  std::string key;
  std::string value;
  std::string up;
  std::string query_norm;
  std::string key_norm;
  PerSite<std::vector<std::string>> modules;
  // Empty where the input comes from the previous site.
  PerSite<std::string> input_norms;
};

}  // namespace octavo
