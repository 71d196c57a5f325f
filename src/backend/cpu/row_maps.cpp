#include "backend/cpu/row_maps.h"

#include <algorithm>
#include <cmath>

namespace octavo::cpu {

void RowMapOp::map(const HostActivations& in, const HostActivations* other, const RowMapSpec& spec,
                   HostActivations& out) const {
  out.set_rows(in.rows());
  context_.pool.for_each(in.rows(), [&](int row, int thread) {
    for (int group = 0; group < spec.groups; ++group) {
      map_group(spec, group, in.data(row), other != nullptr ? other->data(row) : nullptr,
                out.data(row), thread);
    }
  });
}

void RowMapOp::map_group(const RowMapSpec& spec, int group, const float* in, const float* other,
                         float* out, int thread) const {
  using enum Operand::Spread;
  const VectorKernels& vectors = context_.vectors;
  const auto start = [&](Operand operand) { return operand.at(group, 0, spec.width); };
  const size_t width = spec.width;
  ValueMap map = {.in = {in + start(spec.in), spec.in.spread == kPerGroup ? 1 : width},
                  .in_scale = spec.in_scale,
                  .activation = spec.activation,
                  .scale = spec.scale};
  if (spec.norm) {
    const auto [first, count] = spec.normed_columns_of(group);
    const float squares = vectors.dot(std::span(in + first, count), in + first);
    map.norm_factor = 1 / std::sqrt(squares / static_cast<float>(count) + spec.norm->epsilon);
    map.gains = &spec.norm->gains[start({})];
  }
  if (other != nullptr) other += start(spec.other);
  out += start(spec.out);
  const float kept = spec.out.spread == kPerColumn && group > 0 ? 1 : spec.kept;

  if (spec.in.spread != kPerGroup && spec.out.spread != kPerGroup) {
    map.other = other;
    map.out = out;
    map.kept = kept;
    return vectors.map_values(map);
  }
  float* terms = map.out = terms_.data(thread);
  vectors.map_values(map);
  if (spec.in.spread == kPerGroup) {
    return vectors.map_values({.in = {other, width}, .scale = *terms, .out = out, .kept = kept});
  }
  *out = vectors.dot({terms, width}, other) + (kept == 0 ? 0 : kept * *out);
}

void RowMapOp::convolve(const Batch& batch, const ConvolutionSpec& layer, const HostActivations& in,
                        const KvCache& cache, const HostActivations& out) const {
  const auto input_at = [&](int row, int position) {
    const PageId page = batch.page_at(batch.span_at(row), position, /*windowed=*/true);
    return cache.row(page, position, layer.cache_column, layer.channels);
  };
  context_.pool.for_each(batch.rows(), [&](int row, int /*thread*/) {
    std::ranges::copy(in.row(row), input_at(row, batch.positions[row]).begin());
  });
  context_.pool.for_each(batch.rows(), [&](int row, int thread) {
    const std::span<float> sums = terms_.row(thread).first(layer.channels);
    std::ranges::fill(sums, 0.0F);
    for (int tap = 0; tap < layer.taps; ++tap) {
      const int position = batch.positions[row] - (layer.taps - 1 - tap) * layer.dilation;
      if (position < 0) continue;
      context_.vectors.map_values({.in = input_at(row, position),
                                   .other = &layer.filters[tap * sums.size()],
                                   .out = sums.data(),
                                   .kept = 1});
    }
    context_.vectors.map_values(
        {.in = sums, .activation = Activation::kSilu, .out = out.data(row), .kept = 1});
  });
}

}  // namespace octavo::cpu
