#include "quantize/sites.h"

#include <utility>

#include "model/model.h"

namespace octavo {
namespace {

using enum Site::Maker;

void add_fused(Site site, LayerSites& layer) {
  site.fused = site.modules.size();
  layer.groups.push_back(site.modules);
  if (!site.gates.empty()) layer.groups.push_back(site.gates);
  layer.sites.push_back(std::move(site));
}

void add_attention(const std::string& name, const std::string& norm, LayerSites& layer) {
  const AttentionNames names = {.block = name,
                                .query = name + ".q_proj",
                                .key = name + ".k_proj",
                                .query_norm = name + ".q_norm.weight",
                                .key_norm = name + ".k_norm.weight"};
  const std::string value = name + ".v_proj";
  add_fused({.modules = {names.query, names.key, value}, .maker = kNorm, .maker_name = norm},
            layer);
  add_fused({.modules = {name + ".o_proj"}, .maker = kValues, .maker_name = value}, layer);
  layer.attention = names;
}

void add_delta_net(const std::string& name, const std::string& norm, LayerSites& layer) {
  add_fused({.modules = {name + ".in_proj_qkv", name + ".in_proj_z"},
             .gates = {name + ".in_proj_a", name + ".in_proj_b"},
             .maker = kNorm,
             .maker_name = norm},
            layer);
  add_fused(
      {.modules = {name + ".out_proj"}, .maker = kHeadNorm, .maker_name = name + ".norm.weight"},
      layer);
}

Site down_site(const std::string& mlp) {
  return {.modules = {mlp + ".down_proj"}, .maker_name = mlp + ".up_proj"};
}

void add_mlp(const std::string& name, const std::string& norm, LayerSites& layer) {
  add_fused(
      {.modules = {name + ".gate_proj", name + ".up_proj"}, .maker = kNorm, .maker_name = norm},
      layer);
  add_fused(down_site(name), layer);
}

void add_experts(const ExpertsConfig& config, const std::string& name, const std::string& norm,
                 LayerSites& layer) {
  Site input = {.fused = 2, .gates = {name + ".gate"}, .maker = kNorm, .maker_name = norm};
  std::vector<Site> downs;
  std::vector<std::string> routed;
  for (int index = 0; index < config.num_experts; ++index) {
    const std::string expert = name + ".experts." + std::to_string(index);
    input.modules.insert(input.modules.end(), {expert + ".gate_proj", expert + ".up_proj"});
    downs.emplace_back(down_site(expert)).routed = true;
    routed.insert(routed.end(),
                  {expert + ".gate_proj", expert + ".up_proj", expert + ".down_proj"});
  }
  layer.groups.push_back(std::move(routed));
  if (config.shared_expert_intermediate_size > 0) {
    const std::string expert = name + ".shared_expert";
    const std::vector gate_up = {expert + ".gate_proj", expert + ".up_proj"};
    input.modules.insert(input.modules.end(), gate_up.begin(), gate_up.end());
    input.gates.push_back(name + ".shared_expert_gate");
    layer.groups.push_back(gate_up);
    layer.groups.push_back(downs.emplace_back(down_site(expert)).modules);
  }
  for (const std::string& gate : input.gates) layer.groups.push_back({gate});
  layer.sites.push_back(std::move(input));
  layer.sites.insert(layer.sites.end(), downs.begin(), downs.end());
}

}  // namespace

LayerSites::LayerSites(const ModelConfig& config, int layer) {
  const std::string name = layer_name(layer);
  const LayerKind kind = config.layers.at(layer);
  const std::string first_norm = name + ".input_layernorm.weight";
  const std::string second_norm = name + ".post_attention_layernorm.weight";
  if (kind.linear_attention) {
    add_delta_net(name + ".linear_attn", first_norm, *this);
  } else {
    add_attention(name + ".self_attn", first_norm, *this);
  }
  if (kind.experts) {
    add_experts(config.experts, name + ".mlp", second_norm, *this);
  } else {
    add_mlp(name + ".mlp", second_norm, *this);
  }
}

}  // namespace octavo
