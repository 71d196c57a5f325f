#include "checkpoint/dialects/dialects.h"

#include <fmt/core.h>

#include <algorithm>

namespace octavo {

int Recipe::add(const LayerScheme& scheme, const Settings& settings, std::string_view key) {
  for (const LayerScheme& earlier : schemes) {
    if (scheme.block && earlier.block && scheme.block != earlier.block) {
      refuse_scheme(settings, key, "A mix of block sizes");
    }
  }
  const auto place = std::ranges::find(schemes, scheme) - schemes.begin();
  if (place == std::ssize(schemes)) schemes.push_back(scheme);
  return static_cast<int>(place);
}

void check_keys(const Settings& settings, std::string_view known,
                std::span<const UnbuiltKey> unbuilt) {
  refuse_unbuilt_keys(settings, unbuilt, kSupportedWeightsAdvice);
  settings.ignore(known);
  warn_of_unread_keys(settings);
}

// The last five say how stored values were found, or repeat their types.
void check_argument_keys(const Settings& arguments) {
  constexpr UnbuiltKey kUnbuilt[] = {{"sub_block_structure", "A codebook"},
                                     {"scale_block_structure", "A codebook"}};
  check_keys(arguments,
             "num_bits type symmetric strategy group_size block_structure dynamic "
             "actorder observer observer_kwargs scale_dtype zp_dtype",
             kUnbuilt);
}

BlockSize read_block_size(const Settings& settings, std::string_view key) {
  const std::vector<int> sides = settings.integers(key, 1, kMaxBlockSide);
  if (sides.size() != 2) settings.refuse(key, "Expected two sizes, such as [128, 128].");
  return {.rows = sides[0], .columns = sides[1]};
}

bool read_kv_cache_scheme(const Settings& settings) {
  if (!settings.is_set("kv_cache_scheme")) return false;
  const Settings scheme = *settings.object("kv_cache_scheme");
  if (scheme.text("type") != "float" || scheme.integer("num_bits", 1, 64).value_or(8) != 8) {
    refuse_scheme(settings, "kv_cache_scheme", "A KV cache calibrated for another type than FP8");
  }
  const std::string strategy = scheme.text("strategy").value_or("tensor");
  if (strategy != "tensor" && strategy != "attn_head") {
    refuse_scheme(scheme, "strategy", "That layout of KV scales");
  }
  check_argument_keys(scheme);
  return true;
}

void refuse_scheme(const Settings& settings, std::string_view key, std::string_view what) {
  settings.refuse(key, fmt::format("{} is not supported. {}", what, kSupportedWeightsAdvice));
}

}  // namespace octavo
