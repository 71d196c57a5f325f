#include "backend/gpu/row_maps.h"

#include "base/arithmetic.h"

namespace octavo::gpu {
namespace {

static_assert(kRootActivation == static_cast<int>(Activation::kSigmoidOfRoot));
static_assert(kSpreadPerColumn == static_cast<int>(Operand::Spread::kPerColumn));

MapOperand on_device(Operand operand) {
  return {.first = operand.first, .spread = static_cast<int>(operand.spread)};
}

}  // namespace

DeviceRowMap::DeviceRowMap(const RowMapSpec& spec, Queue& queue)
    : args{.in = on_device(spec.in),
           .other = on_device(spec.other),
           .out = on_device(spec.out),
           .groups = spec.groups,
           .width = spec.width,
           .chunk = spec.norm || spec.out.spread == Operand::Spread::kPerGroup ? spec.width
                                                                               : 8 * kMediumGroup,
           .in_scale = spec.in_scale,
           .activation = static_cast<int>(spec.activation),
           .scale = spec.scale,
           .kept = spec.kept} {
  if (!spec.norm) return;
  args.normed_first = spec.normed_columns_of(0).first;
  args.normed_count = spec.normed_columns_of(0).count;
  args.normed_stride = spec.normed_columns_of(1).first - args.normed_first;
  args.epsilon = spec.norm->epsilon;
  gains = queue.store(spec.norm->gains);
}

void DeviceRowMap::run(Queue& queue, const DeviceActivations& in, const DeviceActivations* other,
                       DeviceActivations& out) const {
  out.set_rows(in.rows());
  MapArgs own = args;
  own.in.row_width = in.width();
  own.other.row_width = other != nullptr ? other->width() : 0;
  own.out.row_width = out.width();
  queue.launch(
      Kernel::kMapRows, {in.rows(), divide_up(args.width, args.chunk)},
      {in.buffer(), other != nullptr ? other->buffer() : nullptr, gains.get(), out.buffer()}, own);
}

DeviceConvolution::DeviceConvolution(const ConvolutionSpec& spec, Queue& queue)
    : taps(spec.taps),
      dilation(spec.dilation),
      cache_column(spec.cache_column),
      filters(queue.store(spec.filters)) {}

void DeviceConvolution::run(Queue& queue, const DeviceBatch& batch, const Cache& cache,
                            const DeviceActivations& in, const DeviceActivations& out) const {
  const KeptRows kept = cache.keep(queue, batch, in, {0, in.width()}, cache_column);
  queue.launch(Kernel::kConvolveRows, {in.rows(), divide_up(in.width(), kMediumGroup)},
               {batch.buffer(), filters.get(), out.buffer()}, ConvolveArgs{kept, taps, dilation},
               cache.row_pieces());
}

}  // namespace octavo::gpu
