// No size here is a multiple of a kernel's tile, so that padding is always in play.
#include "device/probes.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>
#include <utility>

#include "base/arithmetic.h"
#include "base/random.h"

namespace octavo {
namespace {

using Values = std::vector<float>;
using Steps = std::span<const int>;

constexpr double kFloatTolerance = 5e-5;
// A value on the edge between two codes may round either way.
constexpr double kRoundedTolerance = 3e-3;
constexpr int kVocabulary = 300;

// Each list ends with steps that are alike, as decode steps are. Attention's short ones come where
// it has two segments, and a product's first fills more than one tile.
constexpr std::array kAttentionSteps = {64, 64, 5, 2, 1, 1, 1};
constexpr std::array kProductSteps = {66, 5, 2, 1, 1, 1};
constexpr std::array kExpertSteps = {24, 5, 2, 1, 1, 1};
constexpr std::array kRowSteps = {14, 3, 1, 1, 1};
// Among many tokens, rounding the first would stay within the tolerance.
constexpr std::array kFirstSteps = {1, 1};

// Spread evenly around 0.
Values random_values(int count, int seed, float peak = 1) {
  Values values(count);
  for (int i = 0; i < count; ++i) {
    values[i] = peak * static_cast<float>(2 * random_fraction(seed, i) - 1);
  }
  return values;
}

RmsNorm random_norm(int width, int seed) { return {random_values(width, seed, 2), 1e-6F}; }

QuantizedTensor random_matrix(int rows, int columns, int seed, DType dtype = DType::kFloat32) {
  const Values values = random_values(rows * columns, seed, 2 / std::sqrt(columns));
  std::vector<uint16_t> halves(values.size());
  std::ranges::transform(values, halves.begin(),
                         dtype == DType::kFloat16 ? to_float16 : to_bfloat16);
  const auto bytes = dtype == DType::kFloat32 ? std::as_bytes(std::span(values))
                                              : std::as_bytes(std::span(halves));
  auto buffer = std::make_shared<const std::vector<std::byte>>(bytes.begin(), bytes.end());
  return {.origin = "a probe",
          .dtype = dtype,
          .rows = rows,
          .columns = columns,
          .values = *buffer,
          .buffer = buffer};
}

// Takes one sequence through an operation, and collects the results.
class Stepper {
 public:
  Stepper(Backend& backend, Steps steps)
      : backend_(backend), steps_(steps), tokens_(std::accumulate(steps.begin(), steps.end(), 0)) {
    for (int page = pages(); page-- > 0;) pages_.push_back(static_cast<PageId>(page));
  }

  int tokens() const { return tokens_; }
  int pages() const { return divide_up(tokens_, kPageTokens); }

  // Rows that are filled with random values before each step.
  Activations& rows(int width) {
    const int seed = static_cast<int>(inputs_.size()) + 1000;
    inputs_.push_back({backend_.make_activations(std::ranges::max(steps_), width), width,
                       random_values(tokens_ * width, seed, 2)});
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
      backend_.begin_step(batch);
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
  int tokens_;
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
       .gate = Activation::kSilu});
  const auto second = backend.store_linear({.parts = {random_matrix(kOutputs, kInner, 4)},
                                            .part_scales = {0.7F},
                                            .bias = random_values(kOutputs, 5)});
  const auto gates = backend.store_linear({.parts = {random_matrix(kOutputs, kWide, 6)},
                                           .input_norm = random_norm(kWide, 7),
                                           .role = LinearSpec::Role::kGate});
  Stepper stepper(backend, steps);
  const Activations& in = stepper.rows(kWide);
  Activations& inner = stepper.rows(kInner);
  Activations& out = stepper.rows(kOutputs);
  return stepper.run([&](const Batch& /*batch*/) {
    backend.linear(in, *gates, out, Epilogue::kAddResidual);
    backend.linear(in, *first, inner, Epilogue::kStore);
    backend.linear(inner, *second, out, Epilogue::kAddResidual);
  });
}

// As --numerics checkpoint rounds them: with a static scale, one for each group, and one for all.
Values probe_rounded_inputs(Backend& backend, Steps steps) {
  constexpr int kInputs = 150;
  constexpr int kOutputs = 10;
  std::vector<std::unique_ptr<LinearWeights>> layers;
  for (const InputRounding& rounding :
       {InputRounding{.static_scale = 0.01F}, InputRounding{.group_columns = 128},
        InputRounding{.dtype = DType::kInt8}}) {
    QuantizedTensor matrix = random_matrix(kOutputs, kInputs, static_cast<int>(layers.size()));
    matrix.input_rounding = rounding;
    layers.push_back(backend.store_linear({.parts = {matrix}}));
  }
  Stepper stepper(backend, steps);
  const Activations& in = stepper.rows(kInputs);
  Activations& out = stepper.rows(kOutputs);
  return stepper.run([&](const Batch& /*batch*/) {
    for (const auto& layer : layers) backend.linear(in, *layer, out, Epilogue::kAddResidual);
  });
}

// A checkpoint's own 4-bit codes, in groups whose columns are not neighbours.
Values probe_kept_codes(Backend& backend, Steps steps) {
  constexpr int kInputs = 1120;
  constexpr int kOutputs = 26;
  constexpr int kGroup = 96;
  QuantizedTensor matrix = random_matrix(kOutputs, kInputs, 1);
  matrix.dtype = DType::kInt4;
  matrix.block_rows = 1;
  matrix.block_columns = kGroup;
  matrix.scales = random_values(kOutputs * divide_up(kInputs, kGroup), 2, 0.01F);
  for (size_t i = 0; i < matrix.scales.size(); ++i) matrix.zero_points.push_back(i % 16);
  std::vector<int32_t> groups(kInputs);
  for (int column = 0; column < kInputs; ++column) groups[column] = column * 11 % kInputs / kGroup;
  matrix.column_groups = std::make_shared<const std::vector<int32_t>>(std::move(groups));
  const auto layer =
      backend.store_linear({.parts = {matrix}, .input_norm = random_norm(kInputs, 3)});
  Stepper stepper(backend, steps);
  const Activations& in = stepper.rows(kInputs);
  Activations& out = stepper.rows(kOutputs);
  return stepper.run(
      [&](const Batch& /*batch*/) { backend.linear(in, *layer, out, Epilogue::kStore); });
}

Values probe_experts(Backend& backend, Steps steps) {
  constexpr int kHidden = 72;
  constexpr int kRouted = 5;
  const auto expert = [](int width, int seed) {
    return ExpertSpec{.gate_up = {.parts = {random_matrix(width, kHidden, seed),
                                            random_matrix(width, kHidden, seed + 10)},
                                  .gate = Activation::kSilu},
                      .down = {.parts = {random_matrix(kHidden, width, seed + 20)}}};
  };
  ExpertsSpec spec = {.input_norm = random_norm(kHidden, 30),
                      .routed_count = kRouted,
                      .chosen = 2,
                      .renormalize = true,
                      .shared = expert(40, kRouted)};
  for (int i = 0; i < kRouted; ++i) spec.routed.push_back(expert(24, i));
  for (ExpertSpec& routed : spec.routed) routed.gate_up.is_routed = routed.down.is_routed = true;
  const auto layer = backend.store_experts(spec);
  Stepper stepper(backend, steps);
  const Activations& scores = stepper.rows(kRouted + 1);
  Activations& hidden = stepper.rows(kHidden);
  return stepper.run([&](const Batch& /*batch*/) {
    backend.experts(hidden, scores, *layer, hidden, Epilogue::kStore);
  });
}

Values attend(Backend& backend, Steps steps, const AttentionSpec& spec, const RopeSpec& rope_spec) {
  const KeyChoiceSpec choice = spec.key_choice.value_or(KeyChoiceSpec{.head_dim = 1});
  Stepper stepper(backend, steps);
  backend.allocate_cache({1, spec.kv_heads, spec.head_dim, choice.head_dim, spec.window},
                         stepper.pages());
  const auto layer = backend.store_attention(spec);
  const auto rope = backend.store_rope(rope_spec);
  Activations& angles = stepper.rows(spec.rotary_dim);
  const Activations& qkv = stepper.rows(spec.qkv_width());
  const Activations& choosing = stepper.rows(choice.key_at() + choice.head_dim);
  Activations& out = stepper.rows(spec.heads * spec.head_dim);
  return stepper.run([&](const Batch& batch) {
    backend.rope_angles(batch, *rope, angles);
    if (spec.key_choice) backend.choose_keys(batch, *layer, choosing);
    backend.attention(batch, *layer, angles, qkv, out);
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
                              // So an FP8 cache has both a stated scale and measured ones.
                              .value_scales = {0.01F},
                              .gated = true};
  return attend(backend, steps, spec, {.frequencies = {1, 0.1F, 0.01F}, .gain = 1.1F});
}

// A lone token's projection stores its heads too.
Values probe_projected_heads(Backend& backend, Steps steps) {
  constexpr int kHidden = 72;
  const AttentionSpec spec = {
      .heads = 2, .kv_heads = 1, .head_dim = 24, .rotary_dim = 2, .gated = true};
  Stepper stepper(backend, steps);
  backend.allocate_cache({1, spec.kv_heads, spec.head_dim}, stepper.pages());
  const auto projection =
      backend.store_linear({.parts = {random_matrix(spec.qkv_width(), kHidden, 1)}});
  const auto layer = backend.store_attention(spec);
  const auto rope = backend.store_rope({.frequencies = {0.1F}});
  const Activations& in = stepper.rows(kHidden);
  Activations& angles = stepper.rows(spec.rotary_dim);
  Activations& qkv = stepper.rows(spec.qkv_width());
  Activations& out = stepper.rows(spec.heads * spec.head_dim);
  return stepper.run([&](const Batch& batch) {
    backend.rope_angles(batch, *rope, angles);
    backend.linear(in, *projection, qkv, Epilogue::kStore);
    backend.attention(batch, *layer, angles, qkv, out);
  });
}

// With values from the keys' projection, and queries that grow.
Values probe_window(Backend& backend, Steps steps) {
  constexpr int kHeadDim = 20;
  const AttentionSpec spec = {.heads = 2,
                              .kv_heads = 1,
                              .head_dim = kHeadDim,
                              .rotary_dim = 2,
                              .window = 37,
                              .value_norm = random_norm(kHeadDim, 1),
                              .values_are_keys = true,
                              .query_growth = 0.3F,
                              .growth_period = 50};
  return attend(backend, steps, spec, {.frequencies = {0.1F}});
}

Values probe_key_choice(Backend& backend, Steps steps) {
  constexpr int kSize = 6;
  const RopeSpec rope = {.frequencies = {0.1F}};
  const KeyChoiceSpec choice = {.heads = 2,
                                .head_dim = kSize,
                                .block_tokens = 3,
                                .chosen_blocks = 5,
                                .query_norm = random_norm(kSize, 1),
                                .key_norm = random_norm(kSize, 2),
                                .rope = rope};
  return attend(backend, steps,
                {.heads = 2, .kv_heads = 1, .head_dim = 20, .rotary_dim = 2, .key_choice = choice},
                rope);
}

// A gate for each group from its product with another row, and then a convolution.
Values probe_streams(Backend& backend, Steps steps) {
  constexpr int kGroups = 2;
  constexpr int kWidth = 70;
  constexpr int kAll = kGroups * kWidth;
  RowMapSpec products = RowMapSpec::of(random_norm(kAll, 1), kGroups);
  products.activation = Activation::kGelu;
  products.out.spread = Operand::Spread::kPerGroup;
  const auto first = backend.store_row_map(products);
  const auto second = backend.store_row_map({.groups = kGroups,
                                             .width = kWidth,
                                             .in = {0, Operand::Spread::kPerGroup},
                                             .activation = Activation::kSigmoidOfRoot,
                                             .kept = 0.5F});
  const ConvolutionSpec spec = {
      .channels = kAll, .taps = 3, .dilation = 2, .filters = random_values(3 * kAll, 2)};
  const auto convolution = backend.store_convolution(spec);
  Stepper stepper(backend, steps);
  backend.allocate_cache({.row_floats = kAll, .window = spec.window()}, stepper.pages());
  const Activations& in = stepper.rows(kAll);
  const Activations& other = stepper.rows(kAll);
  Activations& gates = stepper.rows(kGroups);
  Activations& out = stepper.rows(kAll);
  return stepper.run([&](const Batch& batch) {
    backend.map_rows(in, &other, *first, gates);
    backend.map_rows(gates, &other, *second, out);
    backend.convolve(batch, *convolution, in, out);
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
template <DType Stored>
Values probe_ends(Backend& backend, Steps steps) {
  constexpr int kHidden = 72;
  const auto table = backend.store_embedding(random_matrix(kVocabulary, kHidden, 1, Stored));
  const auto norm = backend.store_row_map(RowMapSpec::of(random_norm(kHidden, 2)));
  const auto head = backend.store_linear(
      {.parts = {random_matrix(kVocabulary, kHidden, 3, Stored)}, .role = LinearSpec::Role::kHead});
  Stepper stepper(backend, steps);
  Activations& hidden = stepper.rows(kHidden);
  Activations& selected = stepper.rows(kHidden);
  Activations& logits = stepper.rows(kVocabulary);
  return stepper.run([&](const Batch& batch) {
    std::vector<int32_t> rows(batch.rows());
    std::iota(rows.begin(), rows.end(), 0);
    backend.embed(batch, *table, hidden);
    backend.gather_rows(hidden, rows, selected);
    backend.map_rows(selected, nullptr, *norm, selected);
    backend.linear(selected, *head, logits, Epilogue::kStore);
  });
}

// A row's result is its token, scaled to the size of a logprob, and that token's logprob.
Values probe_sample(Backend& backend, Steps steps) {
  const std::array<SamplingParams, 4> ways = {
      {{.temperature = 0, .repetition_penalty = 1.3F},
       {.temperature = 0.7F, .top_k = 9, .seed = 1},
       {.top_p = 0.6F, .min_p = 0.01F, .seed = 2},
       {.top_k = 50, .frequency_penalty = 0.5F, .seed = 3}}};
  const std::vector<uint32_t> odd_tokens(divide_up(kVocabulary, 32), 0xAAAAAAAA);
  Stepper stepper(backend, steps);
  // Long enough for the penalties to change what is chosen.
  constexpr int kPromptTokens = kVocabulary / 2;
  std::vector<TokenId> history(kPromptTokens + stepper.tokens());
  std::iota(history.begin(), history.end(), 0);
  Activations& logits = stepper.rows(kVocabulary);
  Activations& out = stepper.rows(2);
  return stepper.run([&](const Batch& batch) {
    std::vector<SampleRow> rows;
    for (const int position : batch.positions) {
      rows.push_back({.params = &ways[position % ways.size()],
                      .history = std::span(history).first(kPromptTokens + position),
                      .top_logprobs = 1});
      if (position % 3 == 0) rows.back().grammar_mask = odd_tokens;
    }
    std::vector<SampleResult> results(rows.size());
    backend.sample(logits, rows, results);
    Values chosen;
    for (const SampleResult& result : results) {
      chosen.insert(chosen.end(), {result.chosen.token / 32.0F, result.chosen.logprob});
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
  const auto linear = [](DType dtype, Probe::Kind kind, const Numerics& numerics) {
    const double tolerance = dtype == kInt8 ? kRoundedTolerance : kFloatTolerance;
    return Probe{fmt::format("linear, {}", name_of(dtype)),
                 kind,
                 numerics,
                 tolerance,
                 kProductSteps,
                 probe_linear};
  };
  const auto attention = [](DType cache) {
    const bool exact = cache == kFloat32;
    return Probe{fmt::format("attention, {}", name_of(cache)),
                 exact ? kOther : kNarrowAttention,
                 {.kv_cache = cache},
                 exact ? kFloatTolerance : kRoundedTolerance,
                 kAttentionSteps,
                 probe_attention};
  };
  constexpr Numerics kAsStated = {.mode = Numerics::Mode::kCheckpoint};
  return {
      linear(kFloat32, kOther, {}),
      linear(kFloat16, k16BitProduct, {.narrow_float32_to = kFloat16}),
      linear(kBFloat16, k16BitProduct, kAllBFloat16),
      linear(kInt8, kInt8Product, kAllInt8),
      {"first token, int8", kOther, kAllInt8, kRoundedTolerance, kFirstSteps, probe_linear},
      {"rounded inputs", kOther, kAsStated, kRoundedTolerance, kRowSteps, probe_rounded_inputs},
      {"experts, bfloat16", k16BitProduct, kAllBFloat16, kFloatTolerance, kExpertSteps,
       probe_experts},
      {"experts, int8", kInt8Product, kAllInt8, kRoundedTolerance, kExpertSteps, probe_experts},
      {"linear, int4", kOther, kAllInt8, kRoundedTolerance, kProductSteps, probe_kept_codes},
      {"experts, int4",
       kOther,
       {.mode = kAllInt8.mode, .int4_experts = true},
       kRoundedTolerance,
       kExpertSteps,
       probe_experts},
      attention(kFloat32),
      attention(kFloat16),
      attention(kFloat8),
      attention(kInt8),
      {"window", kOther, {.kv_cache = kFloat32}, kFloatTolerance, kAttentionSteps, probe_window},
      {"sparse attention",
       kOther,
       {.kv_cache = kFloat32},
       kFloatTolerance,
       kAttentionSteps,
       probe_key_choice},
      {"residual streams", kOther, {}, kFloatTolerance, kRowSteps, probe_streams},
      {"projected heads", kRecurrence, kAllInt8, kRoundedTolerance, kRowSteps,
       probe_projected_heads},
      {"delta net", kOther, {}, kFloatTolerance, kRowSteps, probe_delta_net},
      {"ends, float32", kOther, kAllInt8, kRoundedTolerance, kRowSteps, probe_ends<kFloat32>},
      {"ends, float16", kOther, kAllInt8, kRoundedTolerance, kRowSteps, probe_ends<kFloat16>},
      {"ends, bfloat16", kOther, kAllInt8, kRoundedTolerance, kRowSteps, probe_ends<kBFloat16>},
      {"sample", kOther, {}, kFloatTolerance, kRowSteps, probe_sample}};
}

}  // namespace octavo
