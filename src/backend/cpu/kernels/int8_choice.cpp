// Which int8 kernel an instruction set gets.
#include <numeric>
#include <tuple>
#include <vector>

#include "backend/cpu/kernels/int8_kernel.h"
#include "backend/cpu/kernels/vector_kernels.h"
#include "base/log.h"
#include "base/random.h"

namespace octavo::cpu {
namespace {

std::vector<int32_t> trial_sums(const Int8Kernel& kernel) {
  // Enough for each length of run that a kernel has.
  constexpr int kTokens = 3 * kTileTokens - 1;
  constexpr int kColumns = 192;
  std::vector<uint8_t> group(kGroupRows * kColumns);
  for (size_t i = 0; i < group.size(); ++i) group[i] = random_bits(1, i) + kernel.weight_offset;
  std::vector<int8_t> codes(round_up(kTokens, kTileTokens) * kColumns);
  for (size_t i = 0; i < codes.size(); ++i) codes[i] = static_cast<int8_t>(random_bits(2, i));
  std::vector<Int8Token> tokens;
  for (int8_t* own = codes.data(); tokens.size() < kTokens; own += kColumns) {
    tokens.push_back({.codes = own, .code_sum = std::accumulate(own, own + kColumns, 0)});
  }

  std::vector<int32_t> sums(round_up(kTokens, kTileTokens) * kGroupRows);
  kernel.multiply({.group = group.data(),
                   .upcoming = group.data(),
                   .columns = kColumns,
                   .tokens = tokens.data(),
                   .token_count = kTokens,
                   .code_stride = kColumns,
                   .sums = sums.data()});
  sums.resize(kTokens * kGroupRows);
  return sums;
}

std::vector<float> trial_scores(const Int8Kernel& kernel, int depth) {
  constexpr int kRows = 3 * kTileTokens - 1;
  std::vector<int16_t> left(kRows * depth);
  for (size_t i = 0; i < left.size(); ++i) left[i] = static_cast<int16_t>(random_bits(3, i));
  std::vector<int8_t> right(depth * kTileColumns);
  for (size_t i = 0; i < right.size(); ++i) right[i] = static_cast<int8_t>(random_bits(4, i));
  const std::vector<float> scales(kRows, 0.5F);
  const int8_t* const piece = right.data();
  const auto* bytes = reinterpret_cast<const std::byte*>(piece);

  std::vector<float> scores(kRows * kTileColumns);
  const auto multiply_codes = kernel.multiply_codes != nullptr
                                  ? kernel.multiply_codes
                                  : vector_kernels(Isa::kGeneric).multiply_codes;
  multiply_codes({.left = left.data(),
                  .left_stride = depth,
                  .row_scales = scales.data(),
                  .rows = kRows,
                  .pieces = {&piece, 1},
                  .piece_depth = depth,
                  .out = scores.data(),
                  .out_stride = kTileColumns,
                  .upcoming = {bytes, bytes, bytes, bytes}});
  return scores;
}

auto trial_results(const Int8Kernel& kernel) {
  // One step of a tile, and several of which the last is half full.
  return std::tuple(trial_sums(kernel), trial_scores(kernel, 64), trial_scores(kernel, 160));
}

}  // namespace

bool passes_trial(const Int8Kernel& kernel) {
  if (trial_results(kernel) == trial_results(kInt8Generic)) return true;
  log_warning("This processor's matrix unit gives wrong sums, so it is not used.");
  return false;
}

const Int8Kernel& int8_kernel([[maybe_unused]] Isa isa) {
#if defined(__x86_64__)
  if (isa == Isa::kAmx) {
    static const Int8Kernel& checked = passes_trial(kInt8Amx) ? kInt8Amx : kInt8Avx512;
    return checked;
  }
  if (isa == Isa::kAvx512) return kInt8Avx512;
  if (isa == Isa::kAvx2) return kInt8Avx2;
#elif defined(__aarch64__)
  if (isa == Isa::kI8mm) {
    static const Int8Kernel& checked = passes_trial(kInt8I8mm) ? kInt8I8mm : kInt8Neon;
    return checked;
  }
  if (isa == Isa::kNeon) return kInt8Neon;
#endif
  return kInt8Generic;
}

}  // namespace octavo::cpu
