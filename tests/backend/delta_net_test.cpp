#include <algorithm>

#include "backend/conformance.h"

namespace octavo {
namespace {

constexpr DeltaNetShape kShapes[] = {
    {.key_heads = 2, .value_heads = 6, .key_dim = 20, .value_dim = 44, .taps = 4},
    {.key_heads = 1, .value_heads = 1, .key_dim = 64, .value_dim = 32, .taps = 1}};
constexpr int kTokens = 75;

// The second of two layers, with three slots.
class Layer {
 public:
  Layer(std::unique_ptr<Backend> backend, const DeltaNetShape& shape)
      : qkvz(normal_values(kTokens * shape.qkvz_width(), 1)),
        gates(normal_values(kTokens * 2 * shape.value_heads, 2)),
        backend_(std::move(backend)),
        shape_(shape) {
    backend_->allocate_state({.layers = 2, .layer = shape, .max_drafts = 5}, 3);
    weights_ =
        backend_->store_delta_net({.state_layer = 1,
                                   .shape = shape,
                                   .filters = normal_values(shape.channels() * shape.taps, 3),
                                   .log_decay_rates = Values(shape.value_heads, -2),
                                   .step_biases = normal_values(shape.value_heads, 4),
                                   .output_norm = {normal_values(shape.value_dim, 5), 1e-6F}});
  }

  static Batch batch_of(int position, int count, int slot = 1) {
    Batch batch;
    batch.add_span(std::vector<TokenId>(count), position, std::vector<PageId>(3),
                   static_cast<SlotId>(slot));
    return batch;
  }

  Values run(const Batch& batch) {
    const auto rows_of = [&](const Values& all, int width) {
      Values rows;
      for (const int position : batch.positions) {
        rows.insert(rows.end(), all.begin() + position * width,
                    all.begin() + (position + 1) * width);
      }
      return upload(*backend_, rows, width);
    };
    const int width = shape_.value_heads * shape_.value_dim;
    const auto out = backend_->make_activations(batch.rows(), width);
    backend_->delta_net(batch, *weights_, *rows_of(qkvz, shape_.qkvz_width()),
                        *rows_of(gates, 2 * shape_.value_heads), *out);
    return download(*backend_, *out, batch.rows() * width);
  }

  Values run_in_chunks(int chunk) {
    Values all;
    for (int done = 0; done < kTokens; done += chunk) {
      const Values values = run(batch_of(done, std::min(chunk, kTokens - done)));
      all.insert(all.end(), values.begin(), values.end());
    }
    return all;
  }

  Values qkvz;
  Values gates;

 private:
  std::unique_ptr<Backend> backend_;
  DeltaNetShape shape_;
  std::unique_ptr<DeltaNetWeights> weights_;
};

using DeltaNet = BackendTest;

TEST_P(DeltaNet, MatchesTheReference) {
  for (const DeltaNetShape& shape : kShapes) {
    Layer layer(make_backend({}), shape);
    Layer reference(make_ref_backend({}), shape);
    // Gates that forget everything, and that learn nothing.
    for (Layer* each : {&layer, &reference}) {
      each->gates[40 * 2 * shape.value_heads] = 1000;
      each->gates[51 * 2 * shape.value_heads - 1] = -1000;
    }
    EXPECT_LT(relative_error(layer.run_in_chunks(50), reference.run_in_chunks(50)), 1e-4);
  }
}

TEST_P(DeltaNet, GivesTheSameBitsInAnyChunksOnAnyThreads) {
  const Values whole = Layer(make_backend({}, 1), kShapes[0]).run_in_chunks(kTokens);
  for (const int chunk : {1, 2, 33}) {
    EXPECT_TRUE(same_bits(Layer(make_backend({}, 3), kShapes[0]).run_in_chunks(chunk), whole));
  }
}

TEST_P(DeltaNet, GoesOnFromASnapshotAndLeavesItAsItWas) {
  for (const bool reference : {false, true}) {
    Layer layer(reference ? make_ref_backend({}) : make_backend({}), kShapes[0]);
    Batch first = Layer::batch_of(0, kTokens);
    first.snapshot_slots[44] = SlotId{2};
    const Values whole = layer.run(first);

    Batch twins = Layer::batch_of(45, kTokens - 45, 0);
    twins.add_span(std::vector<TokenId>(kTokens - 45), 45, std::vector<PageId>(3), SlotId{1});
    for (Span& span : twins.spans) span.source_slot = SlotId{2};
    const Values both = layer.run(twins);
    const size_t size = both.size() / 2;
    EXPECT_TRUE(same_bits(std::span(both).first(size), std::span(whole).last(size)));
    EXPECT_TRUE(same_bits(std::span(both).last(size), std::span(whole).last(size)));
  }
}

TEST_P(DeltaNet, TakesInOnlyTheDraftsThatWereRight) {
  for (const bool reference : {false, true}) {
    Layer layer(reference ? make_ref_backend({}) : make_backend({}), kShapes[0]);
    const Values plain = layer.run_in_chunks(kTokens);
    const size_t width = plain.size() / kTokens;
    for (int position = 0, step = 0, accepted = 0; position + 6 <= kTokens; ++step) {
      const int drafts = step % 6;
      Batch batch = Layer::batch_of(position, 1 + drafts);
      batch.spans[0].draft_count = drafts;
      batch.spans[0].accepted_drafts = accepted;
      ASSERT_TRUE(same_bits(layer.run(batch),
                            std::span(plain).subspan(position * width, (1 + drafts) * width)));
      accepted = std::min(drafts, step % 7);
      position += 1 + accepted;
    }
  }
}

TEST_P(DeltaNet, KeepsNothingOfASlotsLastSequence) {
  Layer layer(make_backend({}), kShapes[0]);
  const Values clean = layer.run_in_chunks(kTokens);
  const Values inputs = std::exchange(layer.qkvz, Values(layer.qkvz.size(), std::nanf("")));
  EXPECT_TRUE(std::isnan(layer.run_in_chunks(kTokens).back()));
  layer.qkvz = inputs;
  EXPECT_TRUE(same_bits(layer.run_in_chunks(kTokens), clean));
}

TEST_P(DeltaNet, TakesWideHeads) {
  constexpr DeltaNetShape kWide = {
      .key_heads = 1, .value_heads = 1, .key_dim = 256, .value_dim = 80, .taps = 4};
  const Batch batch = Layer::batch_of(0, 5);
  EXPECT_LT(relative_error(Layer(make_backend({}), kWide).run(batch),
                           Layer(make_ref_backend({}), kWide).run(batch)),
            1e-4);
}

OCTAVO_FOR_EACH_BACKEND(DeltaNet);

}  // namespace
}  // namespace octavo
