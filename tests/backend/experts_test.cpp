#include <algorithm>

#include "backend/conformance.h"

namespace octavo {
namespace {

constexpr int kHidden = 40;
constexpr int kRouted = 6;
constexpr Numerics kInt8 = {.mode = Numerics::Mode::kInt8Everywhere};

ExpertSpec random_expert(int width, int seed) {
  return {.gate_up = {.parts = {random_matrix(width, kHidden, seed),
                                random_matrix(width, kHidden, seed + 100)},
                      .gate = Activation::kSilu},
          .down = {.parts = {random_matrix(kHidden, width, seed + 200)}}};
}

struct Case {
  explicit Case(int tokens, bool shared = true)
      : spec{.input_norm = RmsNorm{normal_values(kHidden, 1), 1e-6F},
             .routed_count = kRouted,
             .chosen = 3,
             .renormalize = shared},
        score_count(kRouted + (shared ? 1 : 0)),
        inputs(normal_values(tokens * kHidden, 2)),
        scores(normal_values(tokens * score_count, 3)) {
    for (int i = 0; i < kRouted; ++i) spec.routed.push_back(random_expert(18, i));
    if (shared) spec.shared = random_expert(70, kRouted);
  }

  Values run(Backend& backend, size_t chunk, Epilogue epilogue = Epilogue::kStore) const {
    const auto weights = backend.store_experts(spec);
    Values all;
    for (size_t done = 0, tokens = inputs.size() / kHidden; done < tokens; done += chunk) {
      const size_t count = std::min(chunk, tokens - done);
      const auto rows_of = [&](const Values& values, int width) {
        return upload(backend, std::span(values).subspan(done * width, count * width), width);
      };
      const auto hidden = rows_of(inputs, kHidden);
      backend.experts(*hidden, *rows_of(scores, score_count), *weights, *hidden, epilogue);
      const Values values = download(backend, *hidden, count * kHidden);
      all.insert(all.end(), values.begin(), values.end());
    }
    return all;
  }

  ExpertsSpec spec;
  int score_count;
  Values inputs;
  Values scores;
};

using Experts = BackendTest;

TEST_P(Experts, MatchTheReference) {
  for (const bool shared : {false, true}) {
    Case layer(20, shared);
    // A tie goes to the earlier experts.
    std::fill_n(layer.scores.begin(), kRouted, 0.5F);
    const Epilogue epilogue = shared ? Epilogue::kAddResidual : Epilogue::kStore;
    EXPECT_LT(relative_error(layer.run(*make_backend({}), 20, epilogue),
                             layer.run(*make_ref_backend({}), 20, epilogue)),
              2e-5);
    // A value on the edge between two int8 codes may round either way.
    EXPECT_LT(relative_error(layer.run(*make_backend(kInt8), 20, epilogue),
                             layer.run(*make_ref_backend(kInt8), 20, epilogue)),
              5e-3);
  }
}

TEST_P(Experts, OfTwoRanksAddUpToTheWhole) {
  const Case whole(9, /*shared=*/false);
  Case first = whole;
  Case second = whole;
  first.spec.routed.resize(2);
  second.spec.routed.erase(second.spec.routed.begin(), second.spec.routed.begin() + 2);
  second.spec.first_expert = 2;
  Values sum = first.run(*make_backend({}), 1);
  const Values rest = second.run(*make_ref_backend({}), 9);
  for (size_t i = 0; i < sum.size(); ++i) sum[i] += rest[i];
  EXPECT_LT(relative_error(sum, whole.run(*make_backend({}), 9)), 2e-5);
}

TEST_P(Experts, GiveTheSameBitsInAnyChunksWithAnyOfThemInMemory) {
  const Case layer(23);
  for (Numerics numerics : {kInt8, Numerics{}}) {
    const Values whole = layer.run(*make_backend(numerics, 1), 23);
    for (const auto& [chunk, resident] : {std::pair{1, 6}, {1, 1}, {5, 2}, {2, 4}, {23, 5}}) {
      numerics.resident_experts = resident;
      EXPECT_TRUE(same_bits(layer.run(*make_backend(numerics, 3), chunk), whole))
          << chunk << " tokens, " << resident << " experts";
    }
  }
}

TEST_P(Experts, TakeMoreTokensThanOnePass) {
  const Case layer(1030, /*shared=*/false);
  EXPECT_TRUE(
      same_bits(layer.run(*make_backend(kInt8), 1030), layer.run(*make_backend(kInt8), 515)));
}

TEST_P(Experts, TakeFirstRowsUnroundedInEveryPass) {
  constexpr int kTokens = 1030;
  const std::vector<int> first_rows = {0, 1027};
  const Case layer(kTokens);
  const auto run = [&](const std::unique_ptr<Backend>& backend, const std::vector<int>& firsts) {
    begin_step(*backend, kTokens, firsts);
    return layer.run(*backend, kTokens);
  };
  const Values got = run(make_backend(kInt8), first_rows);
  const Values rounded = run(make_backend(kInt8), {});
  for (int row = 0; row < kTokens; ++row) {
    const auto row_of = [&](const Values& values, int width) {
      return Values(values.begin() + row * width, values.begin() + (row + 1) * width);
    };
    if (!std::ranges::binary_search(first_rows, row)) {
      ASSERT_TRUE(same_bits(row_of(got, kHidden), row_of(rounded, kHidden))) << row;
      continue;
    }
    Case alone = layer;
    alone.inputs = row_of(layer.inputs, kHidden);
    alone.scores = row_of(layer.scores, layer.score_count);
    const auto reference = make_ref_backend(kInt8);
    begin_step(*reference, 1, {0});
    const Values wanted = alone.run(*reference, 1);
    // What is left comes from weights on the edge between two codes, which may round either way.
    EXPECT_LT(10 * relative_error(row_of(got, kHidden), wanted),
              relative_error(row_of(rounded, kHidden), wanted));
  }
}

TEST_P(Experts, FailOnlyTheTokensThatMeetANaN) {
  Case layer(3);
  for (int token = 0; token < 3; ++token)
    layer.scores[token * layer.score_count] = token == 1 ? 9 : -9;
  const Values clean = layer.run(*make_backend(kInt8), 3);
  layer.scores[2] = std::nanf("");
  const Values misrouted = layer.run(*make_backend(kInt8), 3);
  EXPECT_TRUE(std::isnan(misrouted[0]));
  EXPECT_TRUE(same_bits(std::span(misrouted).subspan(kHidden), std::span(clean).subspan(kHidden)));
  layer.spec.routed[0].gate_up.parts[1] = matrix_of(Values(18 * kHidden, INFINITY), kHidden);
  EXPECT_THROW(layer.run(*make_backend(kInt8), 3), InputError);
  if (!GetParam().reads_experts_late) return;

  Numerics read_late = kInt8;
  read_late.resident_experts = 2;
  const Values got = layer.run(*make_backend(read_late), 3);
  EXPECT_TRUE(std::isnan(got[0]) && std::isnan(got[kHidden]));
  EXPECT_TRUE(same_bits(std::span(got).last(kHidden), std::span(clean).last(kHidden)));
}

TEST_P(Experts, AreChosenAmongHundreds) {
  Case layer(7, /*shared=*/false);
  layer.spec.routed_count = layer.score_count = 300;
  layer.spec.first_expert = 255;
  layer.scores = normal_values(7 * 300, 3);
  for (int token = 0; token < 7; ++token) layer.scores[token * 300 + 254 + token] = 3;
  EXPECT_LT(relative_error(layer.run(*make_backend({}), 7), layer.run(*make_ref_backend({}), 7)),
            2e-5);
}

TEST_P(Experts, EachRoundTheirInputWithTheirOwnScale) {
  constexpr Numerics kCheckpoint = {.mode = Numerics::Mode::kCheckpoint};
  Case layer(6);
  // The last one is left out of the rounding.
  for (int i = 0; i + 1 < kRouted; ++i) {
    for (QuantizedTensor& part : layer.spec.routed[i].gate_up.parts) {
      part.input_rounding = {DType::kInt8, std::ldexp(0.05F, i)};
    }
  }
  const Values got = layer.run(*make_backend(kCheckpoint), 6);
  EXPECT_LT(relative_error(got, layer.run(*make_ref_backend(kCheckpoint), 6)), 2e-5);
  EXPECT_GT(relative_error(got, layer.run(*make_ref_backend({}), 6)), 0.05);
}

OCTAVO_FOR_EACH_BACKEND(Experts);

}  // namespace
}  // namespace octavo
