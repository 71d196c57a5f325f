#include "backend/cpu/linear.h"

#include <algorithm>
#include <array>

#include "backend/cpu/input_rounding.h"
#include "backend/cpu/stored_rows.h"
#include "backend/cpu/top_values.h"

namespace octavo::cpu {
namespace {

constexpr int kMaxBlockTokens = 128;

// A block's inputs stay in the second-level cache while all weights stream past them.
int tokens_per_block(const PackedLinear& layer, int tokens) {
  constexpr int kBlockBytes = 192 << 10;
  // Every kernel's run of tokens divides these.
  const int multiple = layer.dtype == DType::kInt8 ? 8 : 6;
  const int token_bytes = layer.padded_inputs * (layer.dtype == DType::kInt8 ? 1 : 4);
  const int most = std::clamp(kBlockBytes / token_bytes, 32, kMaxBlockTokens) / multiple * multiple;
  return round_up(divide_up(tokens, divide_up(tokens, most)), multiple);
}

}  // namespace

void LinearOp::reserve_rows(int rows) { reserve(rows, 0); }

void LinearOp::reserve_for(const PackedLinear& layer) { reserve(0, layer.padded_inputs); }

void LinearOp::reserve(int rows, int inputs) {
  normalized_.reserve(rows, inputs);
  codes_.reserve(rows, inputs);
  spills_.reserve(rows, inputs / kQuadColumns);
  tokens_.resize(codes_.max_rows());
  input_scratch_.reserve(context_.pool.threads(), inputs);
  weight_scratch_.reserve(context_.pool.threads(), inputs);
}

void LinearOp::run(const HostActivations& in, const PackedLinear& layer, HostActivations& out,
                   Epilogue epilogue) {
  OCTAVO_CHECK(in.width() == layer.inputs && out.width() == layer.outputs);
  const int tokens = in.rows();
  const bool int8 = layer.dtype == DType::kInt8;
  out.set_rows(tokens);

  context_.pool.for_each(tokens, [&](int token, int thread) {
    if (int8) return quantize_token(in, layer, token, thread);
    normalize(in.row(token), layer, normalized_.data(token));
    if (const auto& rounding = layer.input_rounding) {
      round_inputs(*rounding, normalized_.row(token).first(layer.inputs));
    }
  });

  const int block = tokens_per_block(layer, tokens);
  context_.pool.for_each(divide_up(tokens, block) * layer.groups, [&](int index, int /*thread*/) {
    const int first_token = index / layer.groups * block;
    const Task task = {index % layer.groups, first_token, std::min(block, tokens - first_token)};
    alignas(64) float sums[kMaxBlockTokens * kGroupRows];
    int8 ? multiply_int8(layer, task, sums) : multiply_float(layer, task, sums);
    context_.vectors.finish_linear(
        {.sums = sums,
         .tokens = task.tokens,
         .bias = layer.bias.empty() ? nullptr : &layer.bias[task.group * kGroupRows],
         .swiglu = layer.swiglu,
         .add_to_out = epilogue == Epilogue::kAddResidual,
         .out = out.data(first_token) + task.group * layer.outputs_per_group(),
         .out_stride = out.stride()});
  });

  if (!layer.rescoring_rows) return;
  context_.pool.for_each(tokens, [&](int token, int thread) {
    rescore(in.row(token), layer, out.row(token), thread);
  });
}

void LinearOp::normalize(std::span<const float> in, const PackedLinear& layer, float* out) const {
  if (const auto& norm = layer.input_norm) {
    context_.vectors.rms_norm(in, norm->gains.data(), norm->epsilon, out);
  } else {
    std::ranges::copy(in, out);
  }
}

void LinearOp::quantize_token(const HostActivations& in, const PackedLinear& layer, int token,
                              int thread) {
  const std::span<float> values = input_scratch_.row(thread).first(layer.padded_inputs);
  normalize(in.row(token), layer, values.data());
  std::ranges::fill(values.subspan(layer.inputs), 0.0F);
  context_.vectors.rotate(values, kRotationWidth);
  const auto [scale, code_sum] = context_.vectors.quantize(values, codes_.data(token));

  tokens_[token] = {.codes = codes_.data(token),
                    .spills = spills_.data(token),
                    .code_sum = code_sum,
                    .scale = scale};
  if (context_.int8.prepare != nullptr) context_.int8.prepare(tokens_[token], layer.padded_inputs);
}

void LinearOp::multiply_int8(const PackedLinear& layer, Task task, float* sums) const {
  const float* row_scales = &layer.scales[task.group * kGroupRows];
  __builtin_prefetch(row_scales);
  __builtin_prefetch(row_scales + kGroupRows - 1);
  alignas(64) int32_t exact[kMaxBlockTokens * kGroupRows];
  context_.int8.multiply({.group = reinterpret_cast<const uint8_t*>(layer.group(task.group)),
                          .columns = layer.padded_inputs,
                          .tokens = &tokens_[task.first_token],
                          .token_count = task.tokens,
                          .code_stride = codes_.stride(),
                          .sums = exact});
  float token_scales[kMaxBlockTokens];
  for (int i = 0; i < task.tokens; ++i) token_scales[i] = tokens_[task.first_token + i].scale;
  context_.vectors.dequantize(exact, row_scales, std::span(token_scales, task.tokens), sums);
}

void LinearOp::multiply_float(const PackedLinear& layer, Task task, float* sums) const {
  context_.vectors.multiply({.left = normalized_.data(task.first_token),
                             .left_stride = normalized_.stride(),
                             .rows = task.tokens,
                             .right = layer.group(task.group),
                             .right_dtype = layer.dtype,
                             .depth = layer.inputs,
                             .upcoming = layer.group(task.group + 1),
                             .out = sums,
                             .out_stride = kGroupRows,
                             .accumulate = false});
}

void LinearOp::rescore(std::span<const float> in, const PackedLinear& layer,
                       std::span<float> logits, int thread) const {
  if (!context_.vectors.all_finite(logits)) return;
  std::array<int32_t, kRescoredLogits> storage{};
  const auto candidates = std::span(storage).first(std::min(storage.size(), logits.size()));
  find_largest(context_.vectors, logits, candidates);

  float* input = input_scratch_.data(thread);
  const std::span<float> weights = weight_scratch_.row(thread).first(layer.inputs);
  normalize(in, layer, input);
  for (const int32_t row : candidates) {
    read_stored_row(*layer.rescoring_rows, row, weights);
    logits[row] = context_.vectors.dot(weights, input);
  }
}

}  // namespace octavo::cpu
