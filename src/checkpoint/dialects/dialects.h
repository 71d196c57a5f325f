// Each dialect's reader turns its quantization_config into a Recipe, or refuses it by name. Lists
// of layers only serve to plan memory, since each tensor's stored type and shape say the same.
#pragma once

#include <optional>
#include <string_view>
#include <vector>

#include "checkpoint/known_keys.h"
#include "checkpoint/quantization_config.h"
#include "checkpoint/settings.h"

namespace octavo {

inline constexpr int kMaxBlockSide = 1 << 16;

// For InputScheme::unsupported.
inline constexpr std::string_view kAsymmetricInputs = "asymmetric activations";
inline constexpr std::string_view kOtherInputLayout =
    "activation scales that are not per tensor, token or group";

// Octavo's own key in a Quark config, which other readers ignore.
inline constexpr const char* kKeyScalesCoverCache = "key_scales_cover_cache";

struct Recipe {
  Dialect dialect = Dialect::kNone;
  // Distinct, with the most general first.
  std::vector<LayerScheme> schemes;
  bool fp8_kv_cache = false;
  bool key_scales_cover_cache = false;
  PackingRules packing;
  std::vector<NamedLayers> named_layers;

  // `key` of `settings` is blamed if the scheme's block size differs from an earlier one.
  // Returns its place.
  int add(const LayerScheme& scheme, const Settings& settings, std::string_view key);
};

Recipe read_quark(const Settings& settings);
Recipe read_compressed_tensors(const Settings& settings);
Recipe read_awq(const Settings& settings);
Recipe read_gptq(const Settings& settings);
// The tools read their own quantize_config.json first, and Transformers never does.
void check_gptq_file(const Settings& file, const Recipe& recipe);
Recipe read_auto_round(const Settings& settings);
Recipe read_fp8(const Settings& settings);
Recipe read_modelopt(const Settings& settings);

// Refuses what is unbuilt, and names what is in neither list.
void check_keys(const Settings& settings, std::string_view known,
                std::span<const UnbuiltKey> unbuilt = {});
// For what compressed-tensors says of a weight, an input or the cache.
void check_argument_keys(const Settings& arguments);

BlockSize read_block_size(const Settings& settings, std::string_view key);

// Whether `kv_cache_scheme`, which compressed-tensors and ModelOpt share, asks for an FP8 cache.
bool read_kv_cache_scheme(const Settings& settings);

// Throws an InputError which says that `what`, found at `key`, is not supported.
[[noreturn]] void refuse_scheme(const Settings& settings, std::string_view key,
                                std::string_view what);

}  // namespace octavo
