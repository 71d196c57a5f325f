#include "backend/cpu/linear.h"

#include <algorithm>
#include <array>

#include "backend/cpu/input_rounding.h"
#include "backend/cpu/top_values.h"

namespace octavo::cpu {
namespace {

constexpr int kMaxBlockTokens = 128;
// Their sums and one block of their codes stay in the first-level cache.
constexpr int kMaxInt4Tokens = 48;

// A block's inputs stay in the second-level cache while all weights stream past them.
int tokens_per_block(const Int8Kernel& kernel, const PackedLinear& layer, int tokens) {
  if (tokens <= kTileTokens) return tokens;
  if (layer.dtype == DType::kInt4) return divide_up(tokens, divide_up(tokens, kMaxInt4Tokens));
  const bool int8 = layer.dtype == DType::kInt8;
  // The float tile's run of rows divides 6.
  const int multiple = int8 ? kernel.run_tokens : 6;
  const int row_bytes = layer.padded_inputs * (int8 ? 1 : 4);
  const int fewest = int8 ? std::max(16, multiple) : 32;
  const int most =
      std::clamp(kernel.block_bytes / row_bytes, fewest, kMaxBlockTokens) / multiple * multiple;
  return round_up(divide_up(tokens, divide_up(tokens, most)), multiple);
}

}  // namespace

void LinearOp::reserve_rows(int rows) { reserve(rows, 0); }

void LinearOp::reserve_for(const PackedLinear& layer) {
  reserve(0, layer.padded_inputs);
  if (layer.adapters.empty()) return;
  terms_.reserve(0, PackedAdapters::room_for(layer.groups * kGroupRows));
  weight_scratch_.reserve(0, PackedAdapters::room_for(layer.inputs));
}

void LinearOp::Int8Rows::reserve(int rows, int inputs) {
  codes.reserve(rows + kTileTokens, token_bytes(inputs));
  spills.reserve(rows, max_spills(inputs));
  tokens.resize(spills.max_rows());
  scales.resize(spills.max_rows());
}

void LinearOp::reserve(int rows, int inputs) {
  normalized_.reserve(rows, inputs);
  quantized_.reserve(rows, inputs);
  remainders_.reserve(rows, inputs);
  blocks_.reserve(rows, inputs);
  remainder_blocks_.reserve(rows, inputs);
  terms_.reserve(rows, 0);
  term_of_row_.resize(terms_.max_rows());
  task_ends_.reserve(normalized_.max_rows());
  input_scratch_.reserve(context_.pool.threads(), inputs);
  weight_scratch_.reserve(context_.pool.threads(), inputs);
}

void LinearOp::run(const HostActivations& in, std::span<const int32_t> first_rows,
                   std::span<const AdapterId> adapters, const PackedLinear& layer,
                   HostActivations& out, Epilogue epilogue) {
  OCTAVO_CHECK(in.width() == layer.inputs && out.width() == layer.outputs);
  const int tokens = in.rows();
  out.set_rows(tokens);
  const LinearJob job = {.layer = &layer, .first_row = 0, .rows = tokens};
  if (!layer.adapters.empty()) adapters_ = adapters;
  run_jobs(in, {}, first_rows, {&job, 1}, out, epilogue);
  adapters_ = {};

  if (!layer.rescoring_rows) return;
  context_.pool.for_each(tokens, [&](int token, int thread) {
    rescore(in.row(token), layer, out.row(token), thread);
  });
  layer.rescoring_rows->require_unchanged();
}

void LinearOp::run_from(const RowSource& input_of, int rows, std::span<const int32_t> first_rows,
                        const PackedLinear& layer, const Rows<float>& out) {
  first_rows_ = first_rows;
  context_.pool.for_each(rows, [&](int row, int thread) {
    const float* in = input_of(row, thread);
    prepare_row(in, in, layer, row, thread);
  });
  const LinearJob job = {.layer = &layer, .first_row = 0, .rows = rows};
  multiply({&job, 1}, {out, Epilogue::kStore});
}

void LinearOp::run_jobs(const Rows<float>& in, std::span<const int32_t> in_rows,
                        std::span<const int32_t> first_rows, std::span<const LinearJob> jobs,
                        const Rows<float>& out, Epilogue epilogue) {
  first_rows_ = first_rows;
  const int first_row = jobs.front().first_row;
  const int rows = jobs.back().first_row + jobs.back().rows - first_row;
  const auto input_of = [&](int index) {
    return in.data(in_rows.empty() ? first_row + index : in_rows[first_row + index]);
  };
  context_.pool.for_each(rows, [&](int index, int thread) {
    const int row = first_row + index;
    const LinearJob& job =
        *std::prev(std::ranges::upper_bound(jobs, row, {}, &LinearJob::first_row));
    prepare_row(input_of(index), input_of(std::min(index + 1, rows - 1)), *job.layer, row, thread);
    if (!adapters_.empty()) prepare_term(input_of(index), *job.layer, row, thread);
  });
  multiply(jobs, {out, epilogue});
}

void LinearOp::multiply(std::span<const LinearJob> jobs, const Output& output) {
  if (read_ahead_ != nullptr) read_ahead_->expect_layer_after(jobs.front().layer->number);
  task_ends_.clear();
  int tasks = 0;
  for (const LinearJob& job : jobs) {
    tasks += divide_up(job.rows, tokens_per_block(context_.int8, *job.layer, job.rows)) *
             job.layer->groups;
    task_ends_.push_back(tasks);
  }
  if (can_stream(jobs, tasks)) return run_streams(jobs, tasks, output);
  context_.pool.for_each(tasks, [&](int index, int /*thread*/) {
    const Task task = task_at(jobs, index);
    // After the last group comes the next layer, in memory as in the step.
    const bool goes_on = task.group + 1 < task.layer->groups || index + 1 == tasks;
    run_task(task, goes_on ? Task{task.layer, task.group + 1} : task_at(jobs, index + 1), output);
  });
}

bool LinearOp::can_stream(std::span<const LinearJob> jobs, int tasks) const {
  const PackedLinear& first = *jobs.front().layer;
  return tasks > 2 * context_.pool.threads() &&
         std::ranges::all_of(jobs, [&](const LinearJob& job) {
           const PackedLinear& layer = *job.layer;
           const int most =
               layer.dtype == DType::kInt4 ? kMaxStreamTokens : context_.int8.stream_tokens;
           return job.rows <= most && is_integer(layer.dtype) && layer.dtype == first.dtype &&
                  layer.padded_inputs == first.padded_inputs && layer.int4 == first.int4;
         });
}

void LinearOp::run_streams(std::span<const LinearJob> jobs, int tasks, const Output& output) const {
  const StreamPlan plan = {tasks, context_.pool.threads()};
  const int run_length = plan.run_length();
  context_.pool.for_each(plan.shares * run_length, [&](int step, int /*thread*/) {
    const int share = step / run_length;
    const int end = plan.share_start(share + 1);
    Task own[kStreams];
    Int8Tile tiles[kStreams];
    alignas(64) int32_t exact[kStreams][kMaxStreamTokens * kGroupRows];
    size_t count = 0;
    for (int index = plan.share_start(share) + step % run_length; index < end;
         index += run_length, ++count) {
      own[count] = task_at(jobs, index);
    }
    if (count == 0) return;
    if (own[0].layer->dtype == DType::kInt4) return run_int4({own, count}, output);
    for (size_t i = 0; i < count; ++i) tiles[i] = int8_tile(own[i], own[i], quantized_, exact[i]);
    context_.int8.multiply_streams({tiles, count});
    for (size_t i = 0; i < count; ++i) finish_int8(own[i], exact[i], output);
  });
}

LinearOp::Task LinearOp::task_at(std::span<const LinearJob> jobs, int index) const {
  const auto end = std::ranges::upper_bound(task_ends_, index);
  const auto [layer, first_row, rows] = jobs[end - task_ends_.begin()];
  if (end != task_ends_.begin()) index -= *std::prev(end);
  const int block = tokens_per_block(context_.int8, *layer, rows);
  const int done = index / layer->groups * block;
  return {layer, index % layer->groups, first_row + done, std::min(block, rows - done)};
}

void LinearOp::prepare_row(const float* in, const float* upcoming, const PackedLinear& layer,
                           int row, int thread) {
  if (!is_integer(layer.dtype)) {
    context_.normalize(std::span(in, layer.inputs), layer.input_norm, normalized_.data(row));
    if (const auto& rounding = layer.input_rounding) {
      round_inputs(*rounding, normalized_.row(row).first(layer.inputs));
    }
    return;
  }
  const std::span<float> values = integer_input(in, upcoming, layer, thread);
  const bool is_first = layer.spares_first_rows && std::ranges::binary_search(first_rows_, row);
  if (layer.dtype == DType::kInt4) {
    blocks_.quantize(context_.vectors, values, is_first, row);
    if (is_first)
      remainder_blocks_.quantize(context_.vectors, values, false, first_rows_before(row));
    return;
  }
  quantize(values, is_first, quantized_, row);
  if (is_first) quantize(values, false, remainders_, first_rows_before(row));
}

void LinearOp::prepare_term(const float* in, const PackedLinear& layer, int row, int thread) {
  term_of_row_[row] = nullptr;
  if (!layer.adapters.has(adapters_[row])) return;
  float* const normed = weight_scratch_.data(thread);
  context_.normalize(std::span(in, layer.inputs), layer.input_norm, normed);
  std::fill(normed + layer.inputs, normed + PackedAdapters::room_for(layer.inputs), 0.0F);
  layer.adapters.apply(context_.vectors, adapters_[row], normed, terms_.data(row));
  term_of_row_[row] = terms_.data(row);
}

std::span<float> LinearOp::integer_input(const float* in, const float* upcoming,
                                         const PackedLinear& layer, int thread) const {
  const std::span<float> values = input_scratch_.row(thread).first(layer.padded_inputs);
  const auto& norm = layer.input_norm;
  if (layer.dtype == DType::kInt8 || layer.int4.rotated) {
    static_assert(kRotationWidth == 64);
    context_.vectors.normalize_and_rotate(std::span(in, layer.inputs),
                                          norm ? norm->gains.data() : nullptr,
                                          norm ? norm->epsilon : 0, upcoming, values);
    return values;
  }
  float* normed = layer.input_order.empty() ? values.data() : weight_scratch_.data(thread);
  context_.normalize(std::span(in, layer.inputs), norm, normed);
  std::ranges::transform(layer.input_order, values.begin(),
                         [&](int column) { return normed[column]; });
  std::ranges::fill(values.subspan(layer.inputs), 0.0F);
  return values;
}

void LinearOp::quantize(std::span<float> values, bool keep_remainder, Int8Rows& to, int row) const {
  int8_t* codes = to.codes.data(row);
  const auto [scale, code_sum] = context_.vectors.quantize(values, codes);
  if (keep_remainder) {
    for (size_t i = 0; i < values.size(); ++i) values[i] -= scale * static_cast<float>(codes[i]);
  }
  Int8Token& token = to.tokens[row];
  token = {.codes = codes, .spills = to.spills.data(row), .code_sum = code_sum};
  to.scales[row] = scale;
  if (context_.int8.prepare != nullptr)
    context_.int8.prepare(token, static_cast<int>(values.size()));
}

int LinearOp::first_rows_before(int row) const {
  return static_cast<int>(std::ranges::lower_bound(first_rows_, row) - first_rows_.begin());
}

void LinearOp::run_task(const Task& task, const Task& next, const Output& output) const {
  const PackedLinear& layer = *task.layer;
  if (layer.dtype == DType::kInt4) return run_int4({&task, 1}, output);
  if (layer.dtype == DType::kInt8) {
    alignas(64) int32_t exact[kMaxBlockTokens * kGroupRows];
    Int8Tile tile = int8_tile(task, next, quantized_, exact);
    tile.outputs = output_of(task, output).out;
    tile.output_stride = output.rows.stride();
    context_.int8.multiply(tile);
    return finish_int8(task, exact, output);
  }
  alignas(64) float sums[kMaxBlockTokens * kGroupRows];
  context_.vectors.multiply({.left = normalized_.data(task.first_token),
                             .left_stride = normalized_.stride(),
                             .rows = task.tokens,
                             .right = layer.values(task.group),
                             .right_dtype = layer.dtype,
                             .depth = layer.inputs,
                             .upcoming = next.layer->values(next.group),
                             .out = sums,
                             .out_stride = kGroupRows,
                             .accumulate = false});
  if (!layer.float_scales.empty()) {
    const float* scales = &layer.float_scales[task.group * kGroupRows];
    for (int i = 0; i < task.tokens * kGroupRows; ++i) sums[i] *= scales[i % kGroupRows];
  }
  context_.vectors.finish_linear(sums, output_of(task, output));
}

void LinearOp::run_int4(std::span<const Task> tasks, const Output& output) const {
  alignas(64) float sums[kMaxInt4Tokens * kGroupRows];
  Int4Tile tiles[kStreams];
  for (size_t i = 0; i < tasks.size(); ++i) {
    const Task& task = tasks[i];
    tiles[i] = blocks_.tile(task.layer->values(task.group), {task.first_token, task.tokens},
                            sums + i * kMaxStreamTokens * kGroupRows);
  }
  const Int4Format& format = tasks.front().layer->int4;
  context_.multiply_int4(format, {tiles, tasks.size()});
  for (size_t i = 0; i < tasks.size(); ++i) {
    const Task& task = tasks[i];
    for (int index = first_rows_before(task.first_token),
             end = first_rows_before(task.first_token + task.tokens);
         index < end; ++index) {
      alignas(64) float rest[kGroupRows];
      const Int4Tile remainder = remainder_blocks_.tile(tiles[i].group, {index, 1}, rest);
      context_.multiply_int4(format, {&remainder, 1});
      float* own = tiles[i].sums + (first_rows_[index] - task.first_token) * kGroupRows;
      context_.vectors.blend({own, kGroupRows}, 1, rest, 1);
    }
    context_.vectors.finish_linear(tiles[i].sums, output_of(task, output));
  }
}

Int8Tile LinearOp::int8_tile(const Task& task, const Task& next, const Int8Rows& rows,
                             int32_t* exact) const {
  __builtin_prefetch(next.layer->scales(next.group));
  __builtin_prefetch(next.layer->scales(next.group) + kGroupRows - 1);
  __builtin_prefetch(next.layer->marks(next.group));
  return {.group = reinterpret_cast<const uint8_t*>(task.layer->values(task.group)),
          .marks = task.layer->marks(task.group),
          .upcoming = reinterpret_cast<const uint8_t*>(next.layer->values(next.group)),
          .columns = task.layer->padded_inputs,
          .tokens = &rows.tokens[task.first_token],
          .token_count = task.tokens,
          .code_stride = rows.codes.stride(),
          .sums = exact};
}

void LinearOp::finish_int8(const Task& task, const int32_t* exact, const Output& output) const {
  if (task.layer->spares_first_rows) {
    const int first = first_rows_before(task.first_token);
    const int count = first_rows_before(task.first_token + task.tokens) - first;
    if (count > 0)
      return finish_with_remainders(task, {task.layer, task.group, first, count}, exact, output);
  }
  context_.vectors.finish_int8_linear(
      {exact, task.layer->scales(task.group), &quantized_.scales[task.first_token]},
      output_of(task, output));
}

void LinearOp::finish_with_remainders(const Task& task, const Task& remainders,
                                      const int32_t* exact, const Output& output) const {
  const VectorKernels& vectors = context_.vectors;
  const float* column_scales = task.layer->scales(task.group);
  alignas(64) int32_t remainder_sums[kMaxBlockTokens * kGroupRows];
  context_.int8.multiply(int8_tile(remainders, remainders, remainders_, remainder_sums));

  const auto sums_from = [&](int row) {
    return ScaledSums{exact + (row - task.first_token) * kGroupRows, column_scales,
                      quantized_.scales.data() + row};
  };
  const auto output_between = [&](int first, int end) {
    return output_of({task.layer, task.group, first, end - first}, output);
  };
  int done = task.first_token;
  for (int i = 0; i < remainders.tokens; ++i) {
    const int index = remainders.first_token + i;
    const int row = first_rows_[index];
    vectors.finish_int8_linear(sums_from(done), output_between(done, row));
    float sums[kGroupRows];
    float rest[kGroupRows];
    vectors.dequantize(sums_from(row), sums);
    vectors.dequantize({remainder_sums + i * kGroupRows, column_scales, &remainders_.scales[index]},
                       rest);
    vectors.blend({sums, kGroupRows}, 1, rest, 1);
    done = row + 1;
    vectors.finish_linear(sums, output_between(row, done));
  }
  vectors.finish_int8_linear(sums_from(done), output_between(done, task.first_token + task.tokens));
}

LinearOutput LinearOp::output_of(const Task& task, const Output& output) const {
  const PackedLinear& layer = *task.layer;
  const int first = task.group * layer.outputs_per_group();
  return {
      .tokens = task.tokens,
      .bias = layer.bias.empty() ? nullptr : &layer.bias[task.group * kGroupRows],
      .gate = layer.gate,
      .add_to_out = output.epilogue == Epilogue::kAddResidual,
      .out = output.rows.data(task.first_token) + first,
      .out_stride = output.rows.stride(),
      .terms = adapters_.empty() ? nullptr : term_of_row_.data() + task.first_token,
      .terms_at = {first, first + (layer.gate == Activation::kNone ? kPanelRows : layer.outputs)}};
}

void LinearOp::rescore(std::span<const float> in, const PackedLinear& layer,
                       std::span<float> logits, int thread) const {
  if (!context_.vectors.all_finite(logits)) return;
  std::array<int32_t, kRescoredLogits> storage{};
  const auto candidates = std::span(storage).first(std::min(storage.size(), logits.size()));
  find_largest(context_.vectors, logits, candidates);

  float* input = input_scratch_.data(thread);
  const std::span<float> weights = weight_scratch_.row(thread).first(layer.inputs);
  context_.normalize(in, layer.input_norm, input);
  for (const int32_t row : candidates) {
    layer.rescoring_rows->read_row(row, weights);
    logits[row] = context_.vectors.dot(weights, input);
  }
}

}  // namespace octavo::cpu
