#include "quantize/rounding/sites.h"

#include <algorithm>
#include <utility>

namespace octavo {
namespace {

using Names = std::vector<std::string>;

// Fused matrices are named more than once, and absent ones by an empty name.
Names each_once(Names names) {
  std::erase(names, "");
  names.erase(std::unique(names.begin(), names.end()), names.end());
  return names;
}

Site after_norm(const std::optional<NormLayout>& norm, Names modules, Names gates = {}) {
  Site site = {.modules = each_once(std::move(modules)),
               .gates = each_once(std::move(gates)),
               .maker = Site::Maker::kNone};
  if (!norm) return site;
  site.maker = Site::Maker::kNorm;
  site.maker_name = norm->gains;
  site.gain_offset = norm->gain_offset;
  return site;
}

Site down_site(const MlpLayout& mlp) {
  return {.modules = {mlp.down}, .maker_name = mlp.up, .first_maker_row = mlp.first_up_row()};
}

void add_fused(Site site, LayerSites& layer) {
  site.fused = site.modules.size();
  layer.groups.push_back(site.modules);
  if (!site.gates.empty()) layer.groups.push_back(site.gates);
  layer.sites.push_back(std::move(site));
}

void add_sites(const AttentionLayout& part, const std::optional<NormLayout>& norm,
               LayerSites& layer) {
  add_fused(
      after_norm(norm,
                 part.borrows_from ? Names{part.query} : Names{part.query, part.key, part.value},
                 {part.key_choice ? part.key_choice->projection : ""}),
      layer);
  const bool owns_values =
      !part.value_norm_epsilon && !part.value.empty() && !part.borrows_from && !part.lends;
  add_fused({.modules = {part.output},
             .maker = owns_values ? Site::Maker::kValues : Site::Maker::kNone,
             .maker_name = part.value,
             .first_maker_row = part.first_value_row()},
            layer);
}

void add_sites(const DeltaNetLayout& part, const std::optional<NormLayout>& norm,
               LayerSites& layer) {
  add_fused(after_norm(norm, {part.qkv, part.output_gate}, {part.decay_gate, part.update_gate}),
            layer);
  add_fused(after_norm(part.output_norm, {part.output}), layer);
}

void add_sites(const MlpLayout& part, const std::optional<NormLayout>& norm, LayerSites& layer) {
  add_fused(after_norm(norm, {part.gate, part.up}), layer);
  add_fused(down_site(part), layer);
}

void add_sites(const ExpertsLayout& part, const std::optional<NormLayout>& norm,
               LayerSites& layer) {
  Site input = after_norm(norm, {}, {part.router});
  input.fused = 2;
  std::vector<Site> downs;
  std::vector<std::string> routed;
  for (int index = 0; index < part.count; ++index) {
    const MlpLayout expert = part.expert(index);
    input.modules.insert(input.modules.end(), {expert.gate, expert.up});
    downs.emplace_back(down_site(expert)).routed = true;
    routed.insert(routed.end(), {expert.gate, expert.up, expert.down});
  }
  layer.groups.push_back(std::move(routed));
  if (part.shared) {
    const std::vector gate_up = {part.shared->gate, part.shared->up};
    input.modules.insert(input.modules.end(), gate_up.begin(), gate_up.end());
    input.gates.push_back(part.shared_gate);
    layer.groups.push_back(gate_up);
    layer.groups.push_back(downs.emplace_back(down_site(*part.shared)).modules);
  }
  for (const std::string& gate : input.gates) layer.groups.push_back({gate});
  layer.sites.push_back(std::move(input));
  layer.sites.insert(layer.sites.end(), downs.begin(), downs.end());
}

void add_sites(const MlpAndExpertsLayout& part, const std::optional<NormLayout>& norm,
               LayerSites& layer) {
  add_sites(part.mlp, norm, layer);
  const size_t input = layer.sites.size();
  add_sites(part.experts, part.before_experts, layer);
  // The router has a norm of its own.
  layer.unquantized = std::exchange(layer.sites[input].gates, {});
}

}  // namespace

bool LayerSites::quantizes(const std::string& module) const {
  return std::ranges::any_of(
      sites, [&](const Site& site) { return std::ranges::count(site.modules, module) > 0; });
}

LayerSites::LayerSites(const LayerLayout& layer) : attention(layer.find_attention()) {
  std::visit([&](auto& part) { add_sites(part, layer.mixer_branch.norm, *this); }, layer.mixer);
  std::visit([&](auto& part) { add_sites(part, layer.feed_forward_branch.norm, *this); },
             layer.feed_forward);
  Names others;
  for (const auto& gates :
       {layer.mixer_branch.stream_gates, layer.feed_forward_branch.stream_gates}) {
    if (gates) others.insert(others.end(), {gates->down, gates->up, gates->inject});
  }
  if (const auto& own = layer.own_input) others.insert(others.end(), {own->gate, own->projection});
  if (const auto& own = layer.ngrams) others.insert(others.end(), {own->key, own->value});
  for (const std::string& module : others) groups.push_back({unquantized.emplace_back(module)});
}

}  // namespace octavo
