#pragma once

#include <array>
#include <filesystem>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "checkpoint/quantization_config.h"

namespace octavo {

enum class Scheme { kFp8Kv, kFp8, kFp8Dynamic, kFp8Block, kInt8 };

inline constexpr std::array<std::pair<std::string_view, Scheme>, 5> kSchemeNames = {{
    {"fp8-kv", Scheme::kFp8Kv},
    {"fp8", Scheme::kFp8},
    {"fp8-dynamic", Scheme::kFp8Dynamic},
    {"fp8-block", Scheme::kFp8Block},
    {"int8", Scheme::kInt8},
}};

inline constexpr int kMaxSamples = 4096;
inline constexpr int kMinSampleTokens = 16;
inline constexpr int kMaxSampleTokens = 32768;

struct QuantizeOptions {
  std::filesystem::path output;
  // At most one of these three. Without any, the model decides the scheme.
  std::optional<Scheme> scheme;
  // Of the whole folder.
  std::optional<uint64_t> max_size_bytes;
  std::optional<double> target_kl;
  // kQuark or kCompressedTensors. If empty, the model decides.
  std::optional<Dialect> format;
  // Plain text or JSON Lines. If empty, the model writes its own samples.
  std::filesystem::path calibration;
  int samples = 128;
  int sample_tokens = 512;
  // Globs for the names of linear layers that stay in 16 bits.
  std::vector<std::string> exclude;
  // Replaces a checkpoint that `quantize` wrote at `output`.
  bool force = false;

  bool has_budget() const { return max_size_bytes || target_kl; }
};

}  // namespace octavo
