// With e the embeddings of a token's n-grams, each residual stream gets
//
//   gated = sigmoid(signed root of (norm(key(e)) . norm(stream) / sqrt(hidden size))) * value(e)
//   stream += gated + silu(convolution(norm(gated)))
#include <cmath>

#include "model/blocks/blocks.h"
#include "model/blocks/ngram_table.h"

namespace octavo {
namespace {

void add_convolution(ModelBuilder& builder, const NgramsLayout& layout, ScratchId in) {
  KvCacheShape& cache = builder.window_cache;
  ConvolutionSpec spec = {.channels = builder.model.stream_width(),
                          .taps = layout.taps,
                          .dilation = layout.longest,
                          .cache_column = cache.row_floats};
  const std::vector<float> stored =
      builder.reader.filters(layout.filters, spec.channels, spec.taps);
  for (int tap = 0; tap < spec.taps; ++tap) {
    for (int i = 0; i < spec.channels; ++i) spec.filters.push_back(stored[i * spec.taps + tap]);
  }
  cache.row_floats += spec.channels;
  cache.window = std::max(cache.window, spec.window());
  const std::shared_ptr weights = builder.store.store_convolution(spec);
  builder.calls.emplace_back(
      [=, out = builder.hidden()](Backend& backend, const Batch& batch, Scratch& s) {
        backend.convolve(batch, *weights, s[in], s[out]);
      });
}

}  // namespace

void add_ngrams(ModelBuilder& builder, const NgramsLayout& layout) {
  using enum Operand::Spread;
  const int count = builder.model.streams;
  const int size = builder.model.hidden_size;
  const int width = builder.model.stream_width();
  const auto norm_of = [&](const NormLayout& norm) {
    return RowMapSpec::of(builder.read_norm(norm, width), count);
  };

  const ScratchId embedded = builder.place("n-grams", layout.width);
  const auto table = std::make_shared<const NgramTable>(builder, layout);
  builder.add_lookup([table](const Batch& batch, int row,
                             std::span<float> values) { table->look_up(batch, row, values); },
                     embedded);
  const ScratchId keys_and_value = builder.place("n-gram keys", width + size);
  builder.add_linear(embedded,
                     builder.read_gates({{MatrixName::of_floats(layout.key), width},
                                         {MatrixName::of_floats(layout.value), size}},
                                        layout.width),
                     keys_and_value);

  const ScratchId rows = builder.place("normed streams", width);
  builder.add_map(builder.hidden(), norm_of(layout.query_norm), rows);
  const ScratchId gates = builder.place("n-gram gates", count);
  RowMapSpec products = norm_of(layout.key_norm);
  products.scale = 1 / std::sqrt(static_cast<float>(size));
  products.out.spread = kPerGroup;
  builder.add_map(keys_and_value, products, gates, rows);
  builder.add_map(gates,
                  {.groups = count,
                   .width = size,
                   .in = {0, kPerGroup},
                   .activation = Activation::kSigmoidOfRoot,
                   .other = {width, kPerColumn}},
                  rows, keys_and_value);

  builder.add_map(rows, {.width = width, .kept = 1}, builder.hidden());
  builder.add_map(rows, norm_of(layout.convolution_norm), rows);
  add_convolution(builder, layout, rows);
}

}  // namespace octavo
