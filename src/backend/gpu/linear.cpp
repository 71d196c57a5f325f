#include "backend/gpu/linear.h"

#include <algorithm>
#include <array>
#include <bit>
#include <tuple>
#include <vector>

#include "backend/gpu/sizes.h"
#include "base/arithmetic.h"

namespace octavo::gpu {
namespace {

static_assert(kTopCount == kRescoredLogits);

std::shared_ptr<const Matrix> matrix_of(std::span<const LinearSpec* const> stack,
                                        const Numerics& numerics, MatrixPacker& packer,
                                        const PeakColumns& peak_columns) {
  const LinearSpec& spec = *stack.front();
  const DType dtype = numerics.weight_dtype(spec);
  const bool may_be_tied =
      spec.role == LinearSpec::Role::kHead && dtype == table_dtype(spec.parts.front());
  return may_be_tied ? packer.table(spec.parts.front()) : packer.pack(stack, dtype, peak_columns);
}

PrepareArgs prepare_args(const Product& product, const ProductRows& rows) {
  return {.width = product.inputs,
          .padded_width = product.matrix->columns,
          .first_row = rows.first_row,
          .copies = rows.copies,
          .has_norm = rows.norm != nullptr && rows.norm->gains ? 1 : 0,
          .epsilon = rows.norm != nullptr ? rows.norm->epsilon : 0,
          .experts = rows.experts,
          .rotates = product.matrix->dtype == DType::kInt8 || product.matrix->int4.rotated ? 1 : 0,
          .has_order = product.matrix->input_order ? 1 : 0};
}

MultiplyArgs multiply_args(const Product& product, const Matrix::Piece& piece,
                           const ProductRows& rows) {
  return {.piece = piece.shape,
          .matrix_rows = product.matrix->rows,
          .rows = rows.count,
          .outputs = product.outputs,
          .gate = static_cast<int>(product.gate),
          .add_to_out = rows.epilogue == Epilogue::kAddResidual ? 1 : 0,
          .experts = rows.experts,
          .keeps_order = product.is_gate ? 1 : 0};
}

int used_rows(const Product& product) {
  return product.outputs * (product.gate != Activation::kNone ? 2 : 1);
}

Grid grid_of(const Product& product, const ProductRows& rows) {
  return {divide_up(used_rows(product), rows.tile_rows == kFewRows ? kPanelRows : kBlock),
          rows.tiles};
}

const Buffer* gains_of(const ProductRows& rows) {
  return rows.norm != nullptr ? rows.norm->gains.get() : nullptr;
}

void round_input(Context& context, const Product& product, const ProductRows& rows,
                 const Buffer* prepared) {
  const InputRounding& rounding = *product.rounding;
  const int group_columns = rounding.group_columns > 0 ? rounding.group_columns : product.inputs;
  context.queue.launch(
      Kernel::kRoundRows, {rows.count, divide_up(product.inputs, group_columns)},
      {prepared, product.static_scales.get(), rows.routing},
      RoundArgs{.width = product.inputs,
                .padded_width = product.matrix->columns,
                .group_columns = group_columns,
                .format = static_cast<int>(rounding.dtype),
                .range = rounding.static_scale ? 0 : dynamic_input_range(rounding.dtype),
                .experts = rows.experts});
}

const Buffer* float_input(Context& context, const Product& product, const ProductRows& rows) {
  const PrepareArgs args = prepare_args(product, rows);
  const bool is_ready = args.has_norm == 0 && !product.rounding && args.first_row == 0 &&
                        args.copies == 1 && args.width == args.padded_width;
  if (is_ready) return rows.in;
  const Buffer* prepared = context.prepared.floats(rows.max_count, args.padded_width);
  context.queue.launch(Kernel::kNormalizeRows, {rows.count},
                       {rows.in, gains_of(rows), rows.routing, prepared}, args);
  if (product.rounding) round_input(context, product, rows, prepared);
  return prepared;
}

// The codes and their scales.
std::array<const Buffer*, 2> int8_input(Context& context, const Product& product,
                                        const ProductRows& rows) {
  const size_t columns = product.matrix->columns;
  const Buffer* rotated = context.prepared.floats(rows.max_count, columns);
  const Buffer* codes = context.codes.at_least(rows.max_count * columns);
  const Buffer* scales = context.code_scales.floats(rows.max_count, 1);
  context.queue.launch(Kernel::kQuantizeRows, {rows.count},
                       {rows.in, gains_of(rows), rows.routing, rotated, codes, scales},
                       prepare_args(product, rows));
  return {codes, scales};
}

void multiply_first_rows(Context& context, const Product& product, const ProductRows& rows,
                         const Buffer* scales) {
  for (const Matrix::Piece& piece : product.matrix->pieces) {
    context.queue.launch(
        Kernel::kMultiplyUnrounded,
        {divide_up(used_rows(product), kPanelRows), context.first_rows.size(), rows.choices},
        {piece.values.get(), product.matrix->row_factors.get(), rows.in, gains_of(rows),
         context.first_rows.buffer(), rows.routing, scales, rows.out,
         product.matrix->input_order.get()},
        UnroundedArgs{multiply_args(product, piece, rows), prepare_args(product, rows),
                      rows.first_token, rows.choices});
  }
}

void multiply_int4(Context& context, const Product& product, const ProductRows& rows) {
  const Matrix& matrix = *product.matrix;
  const size_t columns = matrix.columns;
  const Buffer* block_scales = context.prepared.floats(rows.max_count, columns / kInt4BlockColumns);
  const Buffer* codes = context.codes.at_least(rows.max_count * columns);
  const Buffer* scales = context.code_scales.floats(rows.max_count, 1);
  context.queue.launch(Kernel::kQuantizeBlocks, {rows.count},
                       {rows.in, gains_of(rows), rows.routing, matrix.input_order.get(),
                        block_scales, codes, scales},
                       prepare_args(product, rows));
  multiply_first_rows(context, product, rows, scales);
  const bool few = rows.tile_rows == kFewRows;
  for (const Matrix::Piece& piece : matrix.pieces) {
    context.queue.launch(few ? Kernel::kMultiplyFewInt4 : Kernel::kMultiplyTiledInt4,
                         grid_of(product, rows),
                         {block_scales, piece.values.get(), matrix.row_factors.get(), codes, scales,
                          rows.routing, rows.out},
                         multiply_args(product, piece, rows));
  }
}

// Gates that were made from the same input just before share the launch.
void multiply_token(Context& context, const Product& product, const ProductRows& rows) {
  Queue& queue = context.queue;
  const Launch* last = queue.last_launch();
  const auto is_apart = [&](const Buffer* gates) { return gates != rows.in && gates != rows.out; };
  const bool has_side = last != nullptr && last->kernel == Kernel::kMultiplyTokenFloat &&
                        last->buffers[kTokenIn] == rows.in && is_apart(last->buffers[kTokenOut]);
  const Launch side = has_side ? queue.take_last_launch() : Launch{.grid = {0}};
  const TokenArgs args = token_args(product, rows);
  queue.launch(Kernel::kMultiplyTokenInt8, {side.grid.x + token_grid(args).x},
               {product.matrix->pieces.front().values.get(), product.matrix->row_factors.get(),
                rows.in, gains_of(rows), rows.out, side.buffers[kTokenWeights],
                side.buffers[kTokenFactors], side.buffers[kTokenGains], side.buffers[kTokenOut]},
               TwoProductsArgs{args, side.arguments_as<TokenArgs>(), side.grid.x});
}

void multiply_dense(Context& context, const Product& product, const ProductRows& rows) {
  const Matrix& matrix = *product.matrix;
  // Work-groups would read what others have written.
  if (rows.in == rows.out) return multiply(context, product, rows);
  if (rows.count == 1 && takes_lone_tokens(context, product))
    return multiply_token(context, product, rows);
  if (!product.is_gate || rows.count > kFewRows || product.rounding || matrix.pieces.size() > 1)
    return multiply(context, product, rows);
  context.queue.launch(Kernel::kMultiplyTokenFloat,
                       {divide_up(used_rows(product), kPanelRows), rows.count},
                       {matrix.pieces.front().values.get(), matrix.row_factors.get(), rows.in,
                        gains_of(rows), rows.out},
                       token_args(product, rows));
}

void rescore(Context& context, const DeviceLinear& layer, const ProductRows& rows) {
  const int width = layer.product.outputs;
  const Buffer* in = float_input(context, layer.product, rows);
  const auto [folded, top, grid] = LargestSearch(context, rows.count, rows.max_count, width);
  context.queue.launch_with_meeting(Kernel::kFindLargest, grid,
                                    {rows.out, folded, top, context.counters.get()},
                                    LargestArgs{width});
  for (const Matrix::Piece& piece : layer.rescoring_rows->pieces) {
    context.queue.launch(Kernel::kRescore, {kTopCount, rows.count},
                         {piece.values.get(), in, top, rows.out}, TableArgs{piece.shape, width});
  }
}

}  // namespace

DeviceNorm::DeviceNorm(Queue& queue, const std::optional<RmsNorm>& norm) {
  if (!norm) return;
  gains = queue.store(norm->gains);
  epsilon = norm->epsilon;
}

Product::Product(std::span<const LinearSpec* const> stack, const Numerics& numerics,
                 MatrixPacker& packer, Queue& queue, const PeakColumns& peak_columns)
    : matrix(matrix_of(stack, numerics, packer, peak_columns)),
      inputs(stack.front()->inputs()),
      outputs(stack.front()->outputs()),
      gate(stack.front()->gate),
      spares_first_rows(numerics.spares_first_rows(*stack.front())),
      is_gate(stack.front()->role == LinearSpec::Role::kGate),
      rounding(numerics.input_rounding(*stack.front())) {
  matrix->require_finite();
  if (!rounding || !rounding->static_scale) return;
  std::vector<float> scales;
  for (const LinearSpec* spec : stack) {
    scales.push_back(*numerics.input_rounding(*spec)->static_scale);
  }
  static_scales = queue.store(scales);
}

bool Product::alike(const LinearSpec& a, const LinearSpec& b, const Numerics& numerics) {
  const auto traits = [&](const LinearSpec& spec) {
    std::optional<InputRounding> kind = numerics.input_rounding(spec);
    if (kind && kind->static_scale) kind->static_scale = 1;
    return std::tuple(spec.rows(), spec.inputs(), spec.gate, numerics.weight_dtype(spec), kind,
                      Int4Format::of(spec.parts), spec.parts.front().column_groups != nullptr);
  };
  return traits(a) == traits(b);
}

void multiply(Context& context, const Product& product, const ProductRows& rows) {
  const Matrix& matrix = *product.matrix;
  if (matrix.dtype == DType::kInt4) return multiply_int4(context, product, rows);
  const bool int8 = matrix.dtype == DType::kInt8;
  const bool few = rows.tile_rows == kFewRows;
  const auto [in, scales] = int8
                                ? int8_input(context, product, rows)
                                : std::array<const Buffer*, 2>{float_input(context, product, rows)};
  const Kernel kernel = int8 ? (few ? Kernel::kMultiplyFewInt8 : Kernel::kMultiplyTiledInt8)
                             : (few ? Kernel::kMultiplyFewFloat : Kernel::kMultiplyTiledFloat);
  if (product.spares_first_rows) multiply_first_rows(context, product, rows, scales);
  for (const Matrix::Piece& piece : matrix.pieces) {
    context.queue.launch(
        kernel, grid_of(product, rows),
        {piece.values.get(), matrix.row_factors.get(), in, scales, rows.routing, rows.out},
        multiply_args(product, piece, rows));
  }
}

bool takes_lone_tokens(const Context& context, const Product& product) {
  const Matrix& matrix = *product.matrix;
  return matrix.dtype == DType::kInt8 && matrix.pieces.size() == 1 &&
         matrix.columns <= kWidestTokenRow &&
         !(product.spares_first_rows && context.first_rows.size() > 0);
}

TokenArgs token_args(const Product& product, const ProductRows& rows) {
  // More panels share the work on the input, but a large card needs this many work-groups.
  constexpr int kFewestGroups = 128;
  const int panels = divide_up(used_rows(product), kPanelRows) * rows.count / kFewestGroups;
  return {multiply_args(product, product.matrix->pieces.front(), rows), prepare_args(product, rows),
          static_cast<int>(std::bit_floor<uint32_t>(std::clamp(panels, 1, kMostTokenPanels)))};
}

Grid token_grid(const TokenArgs& args) {
  const int rows = args.product.outputs * (args.product.gate != kNoActivation ? 2 : 1);
  return {divide_up(rows, args.panels * kPanelRows), args.product.rows};
}

DeviceLinear::DeviceLinear(const LinearSpec& spec, const Numerics& numerics, MatrixPacker& packer,
                           Queue& queue)
    : product(std::array{&spec}, numerics, packer, queue, packer.peak_columns_of(spec, numerics)),
      norm(queue, spec.input_norm),
      rescoring_rows(numerics.rescores(spec) ? packer.table(spec.parts.front()) : nullptr) {}

void linear(Context& context, const DeviceActivations& in, const DeviceLinear& layer,
            DeviceActivations& out, Epilogue epilogue) {
  OCTAVO_CHECK(in.width() == layer.product.inputs && out.width() == layer.product.outputs);
  out.set_rows(in.rows());
  const int tile_rows = in.rows() <= kMostFewRows ? kFewRows : kBlock;
  const ProductRows rows = {.in = in.buffer(),
                            .norm = &layer.norm,
                            .count = in.rows(),
                            .max_count = std::min(in.max_rows(), out.max_rows()),
                            .tile_rows = tile_rows,
                            .tiles = divide_up(in.rows(), tile_rows),
                            .out = out.buffer(),
                            .epilogue = epilogue};
  multiply_dense(context, layer.product, rows);
  if (layer.rescoring_rows) rescore(context, layer, rows);
}

LargestSearch::LargestSearch(Context& context, int rows, int max_rows, int width)
    : folded(context.folded.at_least(sizeof(uint64_t) * max_rows * kFoldedLogits)),
      top(context.top.at_least(sizeof(uint64_t) * max_rows * kTopCount)),
      grid{divide_up(std::min(width, kFoldedLogits), kLargeGroup), rows} {
  OCTAVO_CHECK(rows <= kMeetingCounters);
}

}  // namespace octavo::gpu
