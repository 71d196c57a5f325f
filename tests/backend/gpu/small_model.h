// One block of each kind between an embedding and its tied head, on any back end.
#pragma once

#include <array>
#include <utility>

#include "backend/conformance.h"

namespace octavo {

class SmallModel {
 public:
  static constexpr int kHidden = 48;
  static constexpr int kVocabulary = 300;
  static constexpr int kMaxTokens = 24;
  static constexpr int kLogitRows = 2;
  static constexpr int kConvolved = 5;
  static constexpr DeltaNetShape kDelta = {
      .key_heads = 1, .value_heads = 2, .key_dim = 12, .value_dim = 24, .taps = 4};
  static constexpr KvCacheShape kCache = {
      .layers = 1, .kv_heads = 1, .head_dim = 24, .row_floats = 6};
  static constexpr StateShape kState = {.layers = 1, .layer = kDelta, .max_drafts = 2};

  SmallModel(std::unique_ptr<Backend> backend, int pages, int slots)
      : backend_(std::move(backend)) {
    backend_->allocate_cache(kCache, pages);
    backend_->allocate_cache({.row_floats = kConvolved, .window = 5}, pages);
    backend_->allocate_state(kState, slots);
  }

  void forward(const Batch& batch) {
    Backend& on = *backend_;
    on.begin_step(batch);
    on.embed(batch, *embedding_, *hidden_);
    on.rope_angles(batch, *rope_, *angles_);
    on.choose_keys(batch, *attention_, project(choosing_));
    on.attention(batch, *attention_, *angles_, project(qkv_), *mixed_);
    on.linear(*mixed_, *out_, *hidden_, Epilogue::kAddResidual);
    project(gates_);
    on.delta_net(batch, *delta_net_, project(qkvz_), *gates_.out, *mixed_);
    on.linear(*mixed_, *out_, *hidden_, Epilogue::kAddResidual);
    project(router_);
    on.convolve(batch, *convolution_, project(convolved_), *router_.out);
    on.experts(*hidden_, *router_.out, *experts_, *hidden_, Epilogue::kAddResidual);
  }

  Values logits(int row) {
    compute_logits(row);
    return download(*backend_, *logits_, kVocabulary);
  }

  SampleResult sample(int row, const SampleRow& settings) {
    compute_logits(row);
    SampleResult result;
    backend_->sample(*logits_, {&settings, 1}, {&result, 1});
    return result;
  }

 private:
  struct Projection {
    std::unique_ptr<LinearWeights> weights;
    std::unique_ptr<Activations> out;
  };

  static RmsNorm norm(int width) { return {normal_values(width, width), 1e-6F}; }

  static ExpertSpec expert(int width, int seed) {
    return {.gate_up = {.parts = {random_matrix(width, kHidden, seed),
                                  random_matrix(width, kHidden, seed + 10)},
                        .gate = Activation::kSilu,
                        .is_routed = true},
            .down = {.parts = {random_matrix(kHidden, width, seed + 20)}, .is_routed = true}};
  }

  Projection projection(int outputs, LinearSpec::Role role = LinearSpec::Role::kLayer) {
    QuantizedTensor matrix = random_matrix(outputs, kHidden, outputs);
    matrix.input_rounding = {DType::kFloat8, std::nullopt, 32};
    return {backend_->store_linear({.parts = {matrix}, .input_norm = norm(kHidden), .role = role}),
            backend_->make_activations(kMaxTokens, outputs)};
  }

  const Activations& project(const Projection& projection) {
    backend_->linear(*hidden_, *projection.weights, *projection.out, Epilogue::kStore);
    return *projection.out;
  }

  void compute_logits(int row) {
    backend_->gather_rows(*hidden_, std::array{row}, *selected_);
    backend_->map_rows(*selected_, nullptr, *final_norm_, *selected_);
    backend_->linear(*selected_, *head_, *logits_, Epilogue::kStore);
  }

  std::unique_ptr<Backend> backend_;
  QuantizedTensor table_ = random_matrix(kVocabulary, kHidden, 1);
  std::unique_ptr<EmbeddingWeights> embedding_ = backend_->store_embedding(table_);
  std::unique_ptr<RopeWeights> rope_ = backend_->store_rope({.frequencies = {1, 0.1F}});
  Projection qkv_ = projection(144);
  std::unique_ptr<AttentionWeights> attention_ =
      backend_->store_attention({.heads = 2,
                                 .kv_heads = 1,
                                 .head_dim = 24,
                                 .key_norm = norm(24),
                                 .gated = true,
                                 .key_choice = KeyChoiceSpec{.heads = 2,
                                                             .head_dim = 6,
                                                             .block_tokens = 3,
                                                             .chosen_blocks = 45,
                                                             .query_norm = norm(6),
                                                             .key_norm = norm(6),
                                                             .rope = {.frequencies = {0.1F}}}});
  Projection convolved_ = projection(kConvolved);
  Projection choosing_ = projection(18);
  std::unique_ptr<ConvolutionWeights> convolution_ =
      backend_->store_convolution({.channels = kConvolved,
                                   .taps = 3,
                                   .dilation = 2,
                                   .filters = normal_values(3 * kConvolved, 4)});
  Projection qkvz_ = projection(kDelta.qkvz_width());
  Projection gates_ = projection(4, LinearSpec::Role::kGate);
  std::unique_ptr<DeltaNetWeights> delta_net_ =
      backend_->store_delta_net({.shape = kDelta,
                                 .filters = normal_values(kDelta.channels() * kDelta.taps, 2),
                                 .log_decay_rates = {-2, -1},
                                 .step_biases = {0.5F, -0.5F},
                                 .output_norm = norm(kDelta.value_dim)});
  std::unique_ptr<LinearWeights> out_ =
      backend_->store_linear({.parts = {random_matrix(kHidden, kHidden, 3)}});
  Projection router_ = projection(5, LinearSpec::Role::kGate);
  std::unique_ptr<ExpertsWeights> experts_ =
      backend_->store_experts({.input_norm = norm(kHidden),
                               .routed_count = 4,
                               .chosen = 2,
                               .routed = {expert(6, 1), expert(6, 2), expert(6, 3), expert(6, 4)},
                               .shared = expert(10, 5)});
  std::unique_ptr<RowMapWeights> final_norm_ =
      backend_->store_row_map(RowMapSpec::of(norm(kHidden)));
  std::unique_ptr<LinearWeights> head_ =
      backend_->store_linear({.parts = {table_}, .role = LinearSpec::Role::kHead});

  std::unique_ptr<Activations> hidden_ = backend_->make_activations(kMaxTokens, kHidden);
  std::unique_ptr<Activations> angles_ = backend_->make_activations(kMaxTokens, 4);
  std::unique_ptr<Activations> mixed_ = backend_->make_activations(kMaxTokens, kHidden);
  std::unique_ptr<Activations> selected_ = backend_->make_activations(kLogitRows, kHidden);
  std::unique_ptr<Activations> logits_ = backend_->make_activations(kLogitRows, kVocabulary);
};

}  // namespace octavo
