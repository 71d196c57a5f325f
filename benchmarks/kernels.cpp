// The CPU back end's two heavy operations at real models' shapes, on every usable core.
#include <benchmark/benchmark.h>

#include <cstring>
#include <vector>

#include "backend/cpu/cpu_backend.h"
#include "base/arithmetic.h"
#include "base/random.h"

namespace octavo {
namespace {

// Several times any last-level cache, so that weights and pages come from memory as in a model.
constexpr int64_t kWorkingSetBytes = int64_t{300} << 20;

std::vector<float> random_values(size_t count) {
  std::vector<float> values(count);
  for (size_t i = 0; i < count; ++i) values[i] = static_cast<float>(random_fraction(1, i) - 0.5);
  return values;
}

std::unique_ptr<Backend> make_int8_backend() {
  return make_cpu_backend({.mode = Numerics::Mode::kInt8Everywhere, .kv_cache = DType::kInt8},
                          selected_isa(), usable_cores());
}

void report_rates(benchmark::State& state, int64_t bytes, int64_t operations) {
  constexpr auto kRate = benchmark::Counter::kIsIterationInvariantRate;
  state.counters["bytes"] = {static_cast<double>(bytes), kRate};
  state.counters["operations"] = {static_cast<double>(operations), kRate};
}

void linear(benchmark::State& state) {
  const auto tokens = static_cast<int>(state.range(0));
  const auto rows = static_cast<int>(state.range(1));
  const auto columns = static_cast<int>(state.range(2));
  const int64_t size = int64_t{rows} * columns;
  const std::vector<float> weights = random_values(size);
  const LinearSpec spec = {
      .parts = {{.rows = rows, .columns = columns, .values = std::as_bytes(std::span(weights))}}};

  const auto backend = make_int8_backend();
  std::vector<std::unique_ptr<LinearWeights>> layers(kWorkingSetBytes / size);
  for (auto& layer : layers) layer = backend->store_linear(spec);
  const auto in = backend->make_activations(tokens, columns);
  const auto out = backend->make_activations(tokens, rows);
  backend->write(random_values(tokens * columns), *in);

  size_t next = 0;
  for ([[maybe_unused]] auto iteration : state) {
    backend->linear(*in, *layers[next++ % layers.size()], *out, Epilogue::kStore);
  }
  report_rates(state, size, 2 * size * tokens);
}

void attention(benchmark::State& state) {
  const auto tokens = static_cast<int>(state.range(0));
  const auto context = static_cast<int>(state.range(1));
  AttentionSpec spec = {.heads = static_cast<int>(state.range(2)),
                        .kv_heads = static_cast<int>(state.range(3)),
                        .head_dim = static_cast<int>(state.range(4))};
  const int64_t layer_bytes = int64_t{2} * context * spec.kv_heads * spec.head_dim;
  const int qkv_width = (spec.heads + 2 * spec.kv_heads) * spec.head_dim;

  const auto backend = make_int8_backend();
  std::vector<std::unique_ptr<AttentionWeights>> layers(kWorkingSetBytes / layer_bytes);
  for (auto& layer : layers) {
    layer = backend->store_attention(spec);
    ++spec.cache_layer;
  }
  std::vector<PageId> pages(divide_up(context, kPageTokens));
  for (size_t i = 0; i < pages.size(); ++i) pages[i] = static_cast<PageId>(i);
  backend->allocate_cache({spec.cache_layer, spec.kv_heads, spec.head_dim},
                          static_cast<int>(pages.size()));
  const auto angles = backend->make_activations(tokens, spec.head_dim);
  const auto qkv = backend->make_activations(tokens, qkv_width);
  const auto out = backend->make_activations(tokens, spec.heads * spec.head_dim);
  backend->write(random_values(tokens * spec.head_dim), *angles);
  backend->write(random_values(tokens * qkv_width), *qkv);

  // One token in each page makes the page real memory. The time does not depend on the values.
  Batch batch;
  for (int position = 0; position < context; position += kPageTokens) {
    batch.clear();
    batch.add_span(std::vector<TokenId>(1), 0, std::span(pages).subspan(position / kPageTokens),
                   {});
    for (const auto& layer : layers) backend->attention(batch, *layer, *angles, *qkv, *out);
  }
  batch.clear();
  batch.add_span(std::vector<TokenId>(tokens), context - tokens, pages, {});
  size_t next = 0;
  for ([[maybe_unused]] auto iteration : state) {
    backend->attention(batch, *layers[next++ % layers.size()], *angles, *qkv, *out);
  }
  const int64_t pairs = int64_t{tokens} * (2 * context - tokens + 1) / 2;
  report_rates(state, layer_bytes, 4 * pairs * spec.heads * spec.head_dim);
}

// SmolLM2-360M's gate and up, its down and its output projection, and the 1.7B's gate and up.
BENCHMARK(linear)
    ->ArgNames({"tokens", "rows", "columns"})
    ->Apply([](benchmark::internal::Benchmark* cases) {
      for (const int tokens : {1, 3, 16, 512}) {
        cases->Args({tokens, 5120, 960})->Args({tokens, 960, 2560})->Args({tokens, 960, 960});
        cases->Args({tokens, 16384, 2048});
      }
    })
    ->UseRealTime();

// SmolLM2-360M's heads, then Qwen3-0.6B's.
BENCHMARK(attention)
    ->ArgNames({"tokens", "context", "heads", "kv_heads", "head_dim"})
    ->Apply([](benchmark::internal::Benchmark* cases) {
      for (const auto& [tokens, context] : {std::pair{1, 576}, {1, 7000}, {512, 512}}) {
        cases->Args({tokens, context, 15, 5, 64})->Args({tokens, context, 16, 8, 128});
      }
    })
    ->UseRealTime();

}  // namespace
}  // namespace octavo
