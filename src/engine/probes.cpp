// No size here is a multiple of a kernel's tile, so that padding is always in play.
#include "engine/probes.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <utility>

#include "base/arithmetic.h"
#include "base/random.h"
#include "model/model.h"

namespace octavo {
namespace {

using Values = std::vector<float>;
using Steps = std::span<const int>;

constexpr double kFloatTolerance = 5e-5;
// A value on the edge between two codes may round either way.
constexpr double kRoundedTolerance = 3e-3;
constexpr int kVocabulary = 300;

// Spread evenly around 0.
Values random_values(int count, int seed, float peak = 1) {
  Values values(count);
  for (int i = 0; i < count; ++i) {
    values[i] = peak * static_cast<float>(2 * random_fraction(seed, i) - 1);
  }
  return values;
}

RmsNorm random_norm(int width, int seed) { return {random_values(width, seed, 2), 1e-6F}; }

QuantizedTensor random_matrix(int rows, int columns, int seed) {
  const Values values = random_values(rows * columns, seed, 2 / std::sqrt(columns));
  const auto bytes = std::as_bytes(std::span(values));
  auto buffer = std::make_shared<const std::vector<std::byte>>(bytes.begin(), bytes.end());
  return {
      .origin = "a probe", .rows = rows, .columns = columns, .values = *buffer, .buffer = buffer};
}

// Takes one sequence through an operation, and collects the results.
class Stepper {
 public:
  Stepper(Backend& backend, Steps steps) : backend_(backend), steps_(steps) {
    for (int page = kPages; page-- > 0;) pages_.push_back(static_cast<PageId>(page));
  }

  static constexpr int kPages = divide_up(kProbeTokens, kPageTokens);

  // Rows that are filled with random values before each step.
  Activations& rows(int width) {
    const int seed = static_cast<int>(inputs_.size()) + 1000;
    inputs_.push_back({backend_.make_activations(std::ranges::max(steps_), width), width,
                       random_values(kProbeTokens * width, seed, 2)});
    return *inputs_.back().rows;
  }

  // `step` leaves its result in the rows that were made last.
  Values run(const std::function<void(const Batch&)>& step) {
    const Input& out = inputs_.back();
    Values results(out.values.size());
    int done = 0;
    for (const int count : steps_) {
      std::vector<TokenId> tokens(count);
      for (int i = 0; i < count; ++i) tokens[i] = random_bits(0, done + i) % kVocabulary;
      Batch batch;
      batch.add_span(tokens, done, pages_, SlotId{});
      for (const auto& [rows, width, values] : inputs_) {
        backend_.write(std::span(values).subspan(done * width, count * width), *rows);
      }
      step(batch);
      backend_.read(*out.rows, std::span(results).subspan(done * out.width, count * out.width));
      done += count;
    }
    return results;
  }

 private:
  struct Input {
    std::unique_ptr<Activations> rows;
    int width;
    Values values;
  };

  Backend& backend_;
  Steps steps_;
  std::vector<PageId> pages_;
  std::vector<Input> inputs_;
};

// Wider than a group of threads takes at once.
Values probe_linear(Backend& backend, Steps steps) {
  constexpr int kWide = 1100;
  constexpr int kInner = 26;
  constexpr int kOutputs = 70;
  const auto first = backend.store_linear(
      {.parts = {random_matrix(kInner, kWide, 1), random_matrix(kInner, kWide, 2)},
       .input_norm = random_norm(kWide, 3),
       .swiglu = true});
  const auto second = backend.store_linear(
      {.parts = {random_matrix(kOutputs, kInner, 4)}, .bias = random_values(kOutputs, 5)});
  Stepper stepper(backend, steps);
  const Activations& in = stepper.rows(kWide);
  Activations& inner = stepper.rows(kInner);
  Activations& out = stepper.rows(kOutputs);
  return stepper.run([&](const Batch& /*batch*/) {
    backend.linear(in, *first, inner, Epilogue::kStore);
    backend.linear(inner, *second, out, Epilogue::kAddResidual);
  });
}

Values probe_experts(Backend& backend, Steps steps) {
  constexpr int kHidden = 72;
  constexpr int kRouted = 5;
  const auto expert = [](int width, int seed) {
    return ExpertSpec{.gate_up = {.parts = {random_matrix(width, kHidden, seed),
                                            random_matrix(width, kHidden, seed + 10)},
                                  .swiglu = true},
                      .down = {.parts = {random_matrix(kHidden, width, seed + 20)}}};
  };
  ExpertsSpec spec = {.input_norm = random_norm(kHidden, 30),
                      .routed_count = kRouted,
                      .chosen = 2,
                      .renormalize = true,
                      .shared = expert(40, kRouted)};
  for (int i = 0; i < kRouted; ++i) spec.routed.push_back(expert(24, i));
  const auto layer = backend.store_experts(spec);
  Stepper stepper(backend, steps);
  const Activations& scores = stepper.rows(kRouted + 1);
  Activations& hidden = stepper.rows(kHidden);
  return stepper.run([&](const Batch& /*batch*/) {
    backend.experts(hidden, scores, *layer, hidden, Epilogue::kStore);
  });
}

Values probe_attention(Backend& backend, Steps steps) {
  constexpr int kHeadDim = 150;
  const AttentionSpec spec = {.heads = 3,
                              .kv_heads = 1,
                              .head_dim = kHeadDim,
                              .rotary_dim = 6,
                              .query_norm = random_norm(kHeadDim, 1),
                              .key_norm = random_norm(kHeadDim, 2),
                              .gated = true};
  backend.allocate_cache({1, spec.kv_heads, kHeadDim}, Stepper::kPages);
  const auto layer = backend.store_attention(spec);
  const auto rope = backend.store_rope({.frequencies = {1, 0.1F, 0.01F}, .gain = 1.1F});
  Stepper stepper(backend, steps);
  Activations& angles = stepper.rows(spec.rotary_dim);
  const Activations& qkv = stepper.rows(spec.qkv_width());
  Activations& out = stepper.rows(spec.heads * kHeadDim);
  return stepper.run([&](const Batch& batch) {
    backend.rope_angles(batch, *rope, angles);
    backend.attention(batch, *layer, angles, qkv, out);
  });
}

Values probe_delta_net(Backend& backend, Steps steps) {
  constexpr DeltaNetShape kShape = {
      .key_heads = 1, .value_heads = 2, .key_dim = 20, .value_dim = 36, .taps = 4};
  backend.allocate_state({.layers = 1, .layer = kShape}, 1);
  const auto layer =
      backend.store_delta_net({.shape = kShape,
                               .filters = random_values(kShape.channels() * kShape.taps, 1),
                               .log_decay_rates = Values(kShape.value_heads, -2),
                               .step_biases = random_values(kShape.value_heads, 2),
                               .output_norm = random_norm(kShape.value_dim, 3)});
  Stepper stepper(backend, steps);
  const Activations& qkvz = stepper.rows(kShape.qkvz_width());
  const Activations& gates = stepper.rows(2 * kShape.value_heads);
  Activations& out = stepper.rows(kShape.value_heads * kShape.value_dim);
  return stepper.run(
      [&](const Batch& batch) { backend.delta_net(batch, *layer, qkvz, gates, out); });
}

// From tokens to logits, with no layer between.
Values probe_ends(Backend& backend, Steps steps) {
  constexpr int kHidden = 72;
  const auto table = backend.store_embedding(random_matrix(kVocabulary, kHidden, 1));
  const auto norm = backend.store_norm(random_norm(kHidden, 2));
  const auto head = backend.store_linear(
      {.parts = {random_matrix(kVocabulary, kHidden, 3)}, .role = LinearSpec::Role::kHead});
  Stepper stepper(backend, steps);
  Activations& hidden = stepper.rows(kHidden);
  Activations& selected = stepper.rows(kHidden);
  Activations& logits = stepper.rows(kVocabulary);
  return stepper.run([&](const Batch& batch) {
    std::vector<int32_t> rows(batch.rows());
    std::iota(rows.begin(), rows.end(), 0);
    backend.embed(batch, *table, hidden);
    backend.gather_rows(hidden, rows, selected);
    backend.normalize(selected, *norm, selected);
    backend.linear(selected, *head, logits, Epilogue::kStore);
  });
}

// A row's result is its token, scaled to the size of a logprob, and that token's logprob.
Values probe_sample(Backend& backend, Steps steps) {
  const std::array<SamplingParams, 3> ways = {{{.temperature = 0, .repetition_penalty = 1.3F},
                                               {.temperature = 0.7F, .top_k = 9, .seed = 1},
                                               {.top_p = 0.6F, .min_p = 0.01F, .seed = 2}}};
  std::vector<TokenId> history(kProbeTokens);
  std::iota(history.begin(), history.end(), 0);
  Stepper stepper(backend, steps);
  Activations& logits = stepper.rows(kVocabulary);
  Activations& out = stepper.rows(2);
  return stepper.run([&](const Batch& batch) {
    Values chosen;
    for (int first = 0; first < batch.rows(); first += kMaxLogitRows) {
      std::vector<SampleRow> rows;
      for (int row = first; row < std::min(first + kMaxLogitRows, batch.rows()); ++row) {
        const int position = batch.positions[row];
        rows.push_back({.params = &ways[position % ways.size()],
                        .history = std::span(history).first(position + 1),
                        .top_logprobs = 1,
                        .logits_row = row});
      }
      std::vector<SampleResult> results(rows.size());
      backend.sample(logits, rows, results);
      for (const SampleResult& result : results) {
        chosen.insert(chosen.end(), {result.chosen.token / 32.0F, result.chosen.logprob});
      }
    }
    backend.write(chosen, out);
  });
}

}  // namespace

std::vector<Probe> all_probes() {
  using enum DType;
  using enum Probe::Kind;
  constexpr Numerics kAllInt8 = {.mode = Numerics::Mode::kInt8Everywhere};
  constexpr Numerics kAllBFloat16 = {.narrow_float32_to = kBFloat16};
  std::vector<Probe> probes = {
      {"linear, float32", kOther, {}, kFloatTolerance, probe_linear},
      {"linear, float16",
       k16BitProduct,
       {.narrow_float32_to = kFloat16},
       kFloatTolerance,
       probe_linear},
      {"linear, bfloat16", k16BitProduct, kAllBFloat16, kFloatTolerance, probe_linear},
      {"linear, int8", kInt8Product, kAllInt8, kRoundedTolerance, probe_linear},
      {"experts, bfloat16", k16BitProduct, kAllBFloat16, kFloatTolerance, probe_experts},
      {"experts, int8", kInt8Product, kAllInt8, kRoundedTolerance, probe_experts},
      {"attention, float32", kOther, {.kv_cache = kFloat32}, kFloatTolerance, probe_attention}};
  for (const DType cache : {kFloat16, kFloat8, kInt8}) {
    probes.push_back({fmt::format("attention, {}", name_of(cache)), kNarrowAttention,
                      Numerics{.kv_cache = cache}, kRoundedTolerance, probe_attention});
  }
  probes.push_back({"delta net", kOther, {}, kFloatTolerance, probe_delta_net});
  probes.push_back({"embed to head, int8", kOther, kAllInt8, kRoundedTolerance, probe_ends});
  probes.push_back({"sample", kOther, {}, kFloatTolerance, probe_sample});
  return probes;
}

}  // namespace octavo
