// Which kernel of kernels/ may stand in for which portable one.
#pragma once

#include <array>

#include "backend/gpu/cuda/cuda_device.h"
#include "backend/gpu/cuda/kernels/shapes.h"

namespace octavo::gpu::cuda {

struct Twin {
  const char* name;
  Kernel portable;
  FastPath path;
  // It never depends on the batch, so a token meets the same kind of sum in every step.
  bool (*takes)(const Launch& launch);
};

template <int Format>
bool multiplies(const Launch& launch) {
  const auto args = launch.arguments_as<MultiplyArgs>();
  return args.piece.format == Format && args.keeps_order == 0;
}

inline bool fits_registers(const Launch& launch) {
  return launch.arguments_as<PrepareArgs>().padded_width <= kWidestHeldRow;
}

inline bool sees_all_of_a_narrow_cache(const Launch& launch) {
  const auto args = launch.arguments_as<AttendArgs>();
  return args.shape.format != kFormatFloat32 && args.shape.window == 0 && args.block_tokens == 0;
}

inline constexpr auto kTwins = std::to_array<Twin>({
    {"quantize_rows_twin", Kernel::kQuantizeRows, FastPath::kInt8Products, fits_registers},
    {"multiply_few_int8_twin", Kernel::kMultiplyFewInt8, FastPath::kInt8Products,
     multiplies<kFormatInt8>},
    {"multiply_tiled_int8_twin", Kernel::kMultiplyTiledInt8, FastPath::kInt8Products,
     multiplies<kFormatInt8>},
    {"multiply_few_float16_twin", Kernel::kMultiplyFewFloat, FastPath::kFloatProducts,
     multiplies<kFormatFloat16>},
    {"multiply_tiled_float16_twin", Kernel::kMultiplyTiledFloat, FastPath::kFloatProducts,
     multiplies<kFormatFloat16>},
    {"multiply_few_bfloat16_twin", Kernel::kMultiplyFewFloat, FastPath::kFloatProducts,
     multiplies<kFormatBFloat16>},
    {"multiply_tiled_bfloat16_twin", Kernel::kMultiplyTiledFloat, FastPath::kFloatProducts,
     multiplies<kFormatBFloat16>},
    {"attend_twin", Kernel::kAttend, FastPath::kAttention, sees_all_of_a_narrow_cache},
});

}  // namespace octavo::gpu::cuda
