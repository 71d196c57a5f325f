#include "model/architecture.h"

#include <algorithm>

namespace octavo {

MlpLayout ExpertsLayout::expert(int index) const {
  MlpLayout one = each;
  for (std::string* module : {&one.gate, &one.up, &one.down}) {
    *module = fmt::format(fmt::runtime(*module), index);
  }
  return one;
}

const MlpLayout* LayerLayout::find_mlp() const {
  const auto* both = std::get_if<MlpAndExpertsLayout>(&feed_forward);
  return both != nullptr ? &both->mlp : std::get_if<MlpLayout>(&feed_forward);
}

const ExpertsLayout* LayerLayout::find_experts() const {
  const auto* both = std::get_if<MlpAndExpertsLayout>(&feed_forward);
  return both != nullptr ? &both->experts : std::get_if<ExpertsLayout>(&feed_forward);
}

int Architecture::delta_net_layers() const {
  return static_cast<int>(std::ranges::count_if(layers, &LayerLayout::find_delta_net));
}

const AttentionLayout& Architecture::attention() const {
  return *std::ranges::find_if(layers, &LayerLayout::find_attention)->find_attention();
}

const ExpertsLayout& Architecture::experts() const {
  static const ExpertsLayout none;
  const auto layer = std::ranges::find_if(layers, &LayerLayout::find_experts);
  return layer == layers.end() ? none : *layer->find_experts();
}

StackPlace ExpertsLayout::place_of(int index, int matrix) const {
  const bool is_down = matrix == 2;
  return {is_down ? stacked_down : stacked_gate_up,
          static_cast<size_t>(index),
          matrix % 2,
          is_down ? 1 : 2,
          always_stacked,
          packed_names.empty() ? "" : fmt::format(fmt::runtime(packed_names[matrix]), index)};
}

int Architecture::window() const {
  int largest = 0;
  for (const LayerLayout& layer : layers) {
    if (const AttentionLayout* own = layer.find_attention())
      largest = std::max(largest, own->window);
  }
  return largest;
}

std::optional<int> Architecture::long_after() const {
  for (const LayerLayout& layer : layers) {
    const AttentionLayout* own = layer.find_attention();
    if (own != nullptr && own->rope && own->rope->scaling == RopeConfig::Scaling::kLong) {
      return own->rope->original_max_position_embeddings;
    }
  }
  return std::nullopt;
}

int Architecture::lent_width_before(int layer) const {
  int width = 0;
  for (const LayerLayout& earlier : std::span(layers).first(layer)) {
    const AttentionLayout* own = earlier.find_attention();
    if (own != nullptr && own->lends) width += own->projected_kv_width();
  }
  return width;
}

}  // namespace octavo
