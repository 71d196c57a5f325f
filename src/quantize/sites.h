// What the quantizer knows of a decoder layer. A *site* is the linear layers that share one input.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "checkpoint/model_config.h"

namespace octavo {

struct Site {
  // What makes the input, and so takes the divisors of smoothing.
  enum class Maker {
    kNorm,
    // A delta net's norm, whose gains all heads share.
    kHeadNorm,
    // v_proj, whose rows the heads of a group share.
    kValues,
    kRows,
  };

  std::vector<std::string> modules;
  // Engines fuse each run of this many modules, so those share their scales.
  size_t fused = 1;
  // Routers and a delta net's gates, which read the input too and are never quantized.
  std::vector<std::string> gates;
  Maker maker = Maker::kRows;
  // A tensor for a norm, and otherwise a module.
  std::string maker_name;
  // A routed expert's down_proj. Engines give all of a layer's one static input scale.
  bool routed = false;
};

struct AttentionNames {
  std::string block;
  std::string query;
  std::string key;
  std::string query_norm;
  std::string key_norm;
};

// The site of o_proj, in a layer with attention.
inline constexpr size_t kAttentionOutput = 1;

struct LayerSites {
  LayerSites(const ModelConfig& config, int layer);

  // In the order in which the layer stores them. Experts have one site for every gate_proj and
  // up_proj, and then one for each down_proj, with the shared expert's last.
  std::vector<Site> sites;
  // Empty in a layer with a delta net.
  std::optional<AttentionNames> attention;
  // Every module, in groups that engines want quantized or excluded whole.
  std::vector<std::vector<std::string>> groups;
};

}  // namespace octavo
