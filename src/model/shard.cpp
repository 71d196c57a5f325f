#include "model/shard.h"

#include <algorithm>

#include "base/error.h"

namespace octavo {
namespace {

// Each rank gets equally many heads, and the whole of the shared heads that those read.
bool heads_split(int heads, int shared_heads, int count) {
  return heads % count == 0 && (shared_heads % count == 0 || count % shared_heads == 0);
}

bool splits(const LayerLayout& layer, int count) {
  const AttentionLayout* attention = layer.find_attention();
  const DeltaNetLayout* delta_net = layer.find_delta_net();
  const bool mixer_splits =
      attention != nullptr
          ? heads_split(attention->heads, attention->kv_heads, count)
          : heads_split(delta_net->shape.value_heads, delta_net->shape.key_heads, count);
  const ExpertsLayout* experts = layer.find_experts();
  const MlpLayout* mlp = layer.find_mlp();
  if (!mixer_splits || (mlp != nullptr && mlp->width < count)) return false;
  return experts == nullptr ||
         (experts->count >= count && (!experts->shared || experts->shared->width >= count));
}

bool splits(const Architecture& model, int count) {
  return model.vocab_size >= count &&
         std::ranges::all_of(model.layers, [&](auto& layer) { return splits(layer, count); });
}

}  // namespace

void check_shard_count(const Architecture& model, int count) {
  if (splits(model, count)) return;
  std::string counts = "1";
  for (int other = 2; other <= model.attention().heads; ++other) {
    if (splits(model, other)) counts += fmt::format(", {}", other);
  }
  throw_input_error(
      "--tensor-parallel-size {} does not fit {}: ranks share its heads and experts, and each "
      "needs an equal part of the heads. The sizes that fit are {}.",
      count, model.path.string(), counts);
}

}  // namespace octavo
