#pragma once

#include <array>
#include <cstdint>
#include <cstring>

#include "backend/gpu/kernels/layout.h"

namespace octavo::gpu {

class Buffer;

// Each kernel's enumerator, its name in kernels/, and the size of its work-groups.
#define OCTAVO_GPU_KERNELS(X)                                \
  X(kEmbed, embed, kSmallGroup)                              \
  X(kGatherRows, gather_rows, kLargeGroup)                   \
  X(kRopeAngles, rope_angles, kSmallGroup)                   \
  X(kNormalizeRows, normalize_rows, kMediumGroup)            \
  X(kMapRows, map_rows, kMediumGroup)                        \
  X(kKeepRows, keep_rows, kMediumGroup)                      \
  X(kConvolveRows, convolve_rows, kMediumGroup)              \
  X(kRoundRows, round_rows, kSmallGroup)                     \
  X(kQuantizeRows, quantize_rows, kMediumGroup)              \
  X(kQuantizeBlocks, quantize_blocks, kMediumGroup)          \
  X(kMultiplyFewInt4, multiply_few_int4, kMediumGroup)       \
  X(kMultiplyTiledInt4, multiply_tiled_int4, kLargeGroup)    \
  X(kMultiplyFewInt8, multiply_few_int8, kMediumGroup)       \
  X(kMultiplyFewFloat, multiply_few_float, kMediumGroup)     \
  X(kMultiplyTiledInt8, multiply_tiled_int8, kLargeGroup)    \
  X(kMultiplyTiledFloat, multiply_tiled_float, kLargeGroup)  \
  X(kMultiplyTokenInt8, multiply_token_int8, kMediumGroup)   \
  X(kMultiplyTokenFloat, multiply_token_float, kMediumGroup) \
  X(kMultiplyUnrounded, multiply_unrounded, kMediumGroup)    \
  X(kFindLargest, find_largest, kLargeGroup)                 \
  X(kRescore, rescore, kSmallGroup)                          \
  X(kStoreHeads, store_heads, kMediumGroup)                  \
  X(kProjectHeads, project_heads, kMediumGroup)              \
  X(kPlaceChoiceHeads, place_choice_heads, kSmallGroup)      \
  X(kScoreBlocks, score_blocks, kMediumGroup)                \
  X(kChooseBlocks, choose_blocks, kLargeGroup)               \
  X(kAttend, attend, kMediumGroup)                           \
  X(kFinishAttention, finish_attention, kMediumGroup)        \
  X(kDeltaMix, delta_mix, kMediumGroup)                      \
  X(kDeltaRecur, delta_recur, kMediumGroup)                  \
  X(kDeltaKeep, delta_keep, kSmallGroup)                     \
  X(kDeltaFinish, delta_finish, kMediumGroup)                \
  X(kDeltaStep, delta_step, kMediumGroup)                    \
  X(kRoute, route, kMediumGroup)                             \
  X(kGroupPairs, group_pairs, kLargeGroup)                   \
  X(kCombine, combine, kLargeGroup)                          \
  X(kExpertsUp, experts_up, kMediumGroup)                    \
  X(kExpertsDown, experts_down, kMediumGroup)                \
  X(kSamplePrepare, sample_prepare, kLargeGroup)             \
  X(kSampleWeigh, sample_weigh, kLargeGroup)                 \
  X(kSampleFinish, sample_finish, kLargeGroup)

enum class Kernel {
#define OCTAVO_ENUMERATOR(enumerator, name, group_size) enumerator,
  OCTAVO_GPU_KERNELS(OCTAVO_ENUMERATOR)
#undef OCTAVO_ENUMERATOR
};

struct KernelInfo {
  const char* name;
  int group_size;
};

// In the order of Kernel.
inline constexpr std::array kKernels = {
#define OCTAVO_INFO(enumerator, name, group_size) KernelInfo{#name, group_size},
    OCTAVO_GPU_KERNELS(OCTAVO_INFO)
#undef OCTAVO_INFO
};

// Counts of work-groups. Only `x` may exceed 65535.
struct Grid {
  int x = 1;
  int y = 1;
  int z = 1;

  bool operator==(const Grid&) const = default;
};

// A kernel's parameters are some buffers, and then one struct of kernels/layout.h by value.
struct Launch {
  Kernel kernel{};
  Grid grid;
  int buffer_count = 0;
  int argument_bytes = 0;
  // One that the kernel will not touch may be null.
  std::array<const Buffer*, 18> buffers{};
  std::array<uint32_t, 54> arguments{};

  template <class Arguments>
  Arguments arguments_as() const {
    Arguments value;
    std::memcpy(&value, arguments.data(), sizeof value);
    return value;
  }

  bool operator==(const Launch&) const = default;
};

}  // namespace octavo::gpu
