#include "model/shard.h"

#include "base/error.h"

namespace octavo {
namespace {

// Each rank gets equally many heads, and the whole of the shared heads that those read.
bool heads_split(int heads, int shared_heads, int count) {
  return heads % count == 0 && (shared_heads % count == 0 || count % shared_heads == 0);
}

bool splits(const ModelConfig& config, int count) {
  const auto enough = [&](int size) { return size == 0 || size >= count; };
  const LinearAttentionConfig& linear = config.linear_attention;
  return heads_split(config.num_attention_heads, config.num_key_value_heads, count) &&
         heads_split(linear.num_value_heads, linear.num_key_heads, count) &&
         enough(config.vocab_size) && enough(config.intermediate_size) &&
         enough(config.experts.num_experts) &&
         enough(config.experts.shared_expert_intermediate_size);
}

}  // namespace

void check_shard_count(const ModelConfig& config, int count) {
  if (splits(config, count)) return;
  std::string counts = "1";
  for (int other = 2; other <= config.num_attention_heads; ++other) {
    if (splits(config, other)) counts += fmt::format(", {}", other);
  }
  throw_input_error(
      "--tensor-parallel-size {} does not fit {}: ranks share its heads and experts, and each "
      "needs an equal part of the heads. The sizes that fit are {}.",
      count, config.path.string(), counts);
}

}  // namespace octavo
