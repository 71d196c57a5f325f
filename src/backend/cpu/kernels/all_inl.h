// Every vector kernel, for the Highway target that `hn` names. Like the files that it includes,
// this one is read once for each target, inside that target's namespace.

// clang-format off
#include "backend/cpu/kernels/vectors_inl.h"
#include "backend/cpu/kernels/activation_inl.h"
#include "backend/cpu/kernels/reduce_inl.h"
#include "backend/cpu/kernels/quantize_inl.h"
#include "backend/cpu/kernels/multiply_inl.h"
#include "backend/cpu/kernels/epilogue_inl.h"
#include "backend/cpu/kernels/pairs_inl.h"
#include "backend/cpu/kernels/code_tile_inl.h"
#include "backend/cpu/kernels/softmax_inl.h"
#include "backend/cpu/kernels/delta_inl.h"
#include "backend/cpu/kernels/encoder_inl.h"
#include "backend/cpu/kernels/low_rank_inl.h"
// clang-format on

constexpr VectorKernels kKernels = {
    .rms_norm = rms_norm,
    .dot = dot,
    .all_finite = all_finite,
    .max = max,
    .exp_sum = exp_sum,
    .find_above = find_above,
    .count_above = count_above,
    .scale = scale,
    .rope = rope,
    .map_values = map_values,
    .layer_norm = layer_norm,
    .exact_gelu = exact_gelu,
    .rotate = rotate,
    .normalize_and_rotate = normalize_and_rotate,
    .quantize = quantize,
    .quantize_wide = quantize_wide,
    .to_float16 = to_float16,
    .blend = blend,
    .softmax = softmax,
    .convolve = convolve,
    .project_down = project_down,
    .project_up = project_up,
    .delta_rule = delta_rule,
    .multiply = multiply,
    .multiply_codes = multiply_codes,
    .softmax_codes = softmax_codes,
    .dequantize = dequantize,
    .finish_linear = finish_linear,
    .finish_int8_linear = finish_int8_linear,
};
