#include <set>

#include "backend/conformance.h"

namespace octavo {
namespace {

SampleResult sample(Backend& backend, const Values& logits, const SampleRow& row) {
  SampleResult result;
  backend.sample(*upload(backend, logits, static_cast<int>(logits.size())), {&row, 1},
                 {&result, 1});
  return result;
}

class Sampler : public BackendTest {
 protected:
  void SetUp() override {
    BackendTest::SetUp();
    if (!IsSkipped()) backend_ = make_backend({});
  }

  // The tokens that 300 seeds draw from probabilities 0.4, 0.3, 0.2 and 0.1.
  std::multiset<TokenId> draws(SamplingParams params) {
    const Values logits = {std::log(0.4F), std::log(0.3F), std::log(0.2F), std::log(0.1F)};
    std::multiset<TokenId> tokens;
    for (params.seed = 0; params.seed < 300; ++params.seed) {
      tokens.insert(sample(*backend_, logits, {.params = &params}).chosen.token);
    }
    return tokens;
  }

  TokenId greedy(const Values& logits, SamplingParams params, const std::vector<TokenId>& history,
                 int prompt_tokens) {
    params.temperature = 0;
    const SampleRow row = {.params = &params, .history = history, .prompt_tokens = prompt_tokens};
    return sample(*backend_, logits, row).chosen.token;
  }

  std::unique_ptr<Backend> backend_;
};

TEST_P(Sampler, MatchesTheReference) {
  const auto reference = make_ref_backend({});
  std::mt19937 random(1);
  const auto one_of = [&](std::initializer_list<float> options) {
    return options.begin()[random() % options.size()];
  };
  for (int round = 0; round < 150; ++round) {
    const Values logits = normal_values(21 + random() % 1500, round, one_of({0.1F, 2, 20}));
    const SamplingParams params = {.temperature = one_of({0, 0.01F, 0.7F, 1, 2}),
                                   .top_k = static_cast<int>(one_of({0, 0, 1, 20, 5000})),
                                   .top_p = one_of({1, 0.95F, 0.5F, 1e-6F}),
                                   .min_p = one_of({0, 0, 0.05F, 1}),
                                   .repetition_penalty = one_of({1, 1.3F}),
                                   .presence_penalty = one_of({0, -2}),
                                   .logit_bias = {{3, one_of({0, 5})}},
                                   .seed = random()};
    const std::vector<TokenId> history = {1, 2, 2, 5};
    const std::vector<TokenId> banned = {0, 7};
    std::vector<uint32_t> mask(round % 3 == 0 ? (logits.size() + 31) / 32 : 0);
    for (uint32_t& word : mask) word = random() % 2 == 0 ? 0 : random();
    const std::vector<TokenId> allowed = {0, 2, 3, 20};
    const SampleRow row = {.params = &params,
                           .history = history,
                           .prompt_tokens = 1,
                           .grammar_mask = mask,
                           .allowed = round % 5 == 0 ? allowed : std::span<const TokenId>(),
                           .banned = banned,
                           .top_logprobs = round % (kMaxTopLogprobs + 1)};
    const SampleResult got = sample(*backend_, logits, row);
    const SampleResult wanted = sample(*reference, logits, row);
    ASSERT_EQ(got.chosen.token, wanted.chosen.token) << round;
    EXPECT_EQ(got.chosen.rank, wanted.chosen.rank);
    EXPECT_NEAR(got.chosen.logprob, wanted.chosen.logprob, 2e-5);
    ASSERT_EQ(got.top_count, wanted.top_count);
    for (int i = 0; i < got.top_count; ++i) {
      EXPECT_EQ(got.top[i].token, wanted.top[i].token);
      EXPECT_NEAR(got.top[i].logprob, wanted.top[i].logprob, 2e-5);
    }
  }
}

TEST_P(Sampler, DrawsInProportionFromWhatTheFiltersKeep) {
  const std::multiset<TokenId> plain = draws({});
  for (TokenId token = 0; token < 4; ++token) {
    // Three standard deviations of the likeliest token's count.
    EXPECT_NEAR(plain.count(token), 120 - 30 * token, 26);
  }
  EXPECT_EQ(*draws({.top_k = 3}).rbegin(), 2);
  EXPECT_EQ(*draws({.top_p = 0.69F}).rbegin(), 1);
  EXPECT_EQ(*draws({.top_p = 0.71F}).rbegin(), 2);
  EXPECT_EQ(*draws({.min_p = 0.6F}).rbegin(), 1);
  // top_p counts within what top_k left: 0.4 of 0.7.
  EXPECT_EQ(*draws({.top_k = 2, .top_p = 0.55F}).rbegin(), 0);
}

TEST_P(Sampler, PenaltiesFollowVllm) {
  EXPECT_EQ(greedy({1, 2, 2}, {}, {}, 0), 1);
  // The repetition penalty counts the prompt, applies once, and pushes negative logits down.
  EXPECT_EQ(greedy({3, 2}, {.repetition_penalty = 2}, {0}, 1), 1);
  EXPECT_EQ(greedy({3, 1}, {.repetition_penalty = 2}, {0, 0, 0}, 1), 0);
  EXPECT_EQ(greedy({-2, -3}, {.repetition_penalty = 2}, {0}, 1), 1);
  // The other two count only the output.
  EXPECT_EQ(greedy({3, 2}, {.presence_penalty = 2, .frequency_penalty = 2}, {0}, 1), 0);
  EXPECT_EQ(greedy({3, 2}, {.presence_penalty = 0.6F}, {1, 0, 0}, 1), 0);
  EXPECT_EQ(greedy({3, 2}, {.frequency_penalty = 0.6F}, {1, 0, 0}, 1), 1);
}

TEST_P(Sampler, OnlyAGrammarShowsInLogprobs) {
  const SamplingParams params = {.repetition_penalty = 2};
  const std::vector<TokenId> history = {0};
  const std::vector<uint32_t> mask = {0b0110};
  std::vector<TokenId> allowed = {0, 2};
  const SampleRow row = {.params = &params,
                         .history = history,
                         .grammar_mask = mask,
                         .allowed = allowed,
                         .top_logprobs = 4};
  const SampleResult result = sample(*backend_, {9, 1, 1, 9}, row);
  EXPECT_EQ(result.chosen.token, 2);
  EXPECT_FLOAT_EQ(result.chosen.logprob, std::log(0.5F));
  EXPECT_EQ(result.top_count, 2);
  allowed[1] = 3;
  EXPECT_EQ(sample(*backend_, {9, 1, 1, 9}, row).chosen.token, kNoTokenLeft);
}

TEST_P(Sampler, ReportsLogitsThatAreNotFinite) {
  const SamplingParams params;
  EXPECT_FALSE(sample(*backend_, {1, NAN, 2}, {.params = &params}).finite);
  EXPECT_FALSE(sample(*backend_, {1, INFINITY, 2}, {.params = &params}).finite);
}

TEST_P(Sampler, MatchesTheReferenceOnAWholeVocabulary) {
  constexpr int kVocabulary = 140'001;
  Values logits = normal_values(kVocabulary, 1, 3);
  // The likeliest tie, and lie a power of two apart, where a strided search puts them together.
  for (int i = 0; i < 18; ++i) logits[kVocabulary - 1 - i * 8192] = 14;
  const SamplingParams params[] = {
      {.temperature = 0}, {.top_k = 300, .top_p = 0.9F, .seed = 1}, {.temperature = 0.7F}};
  std::vector<SampleRow> rows;
  Values all;
  for (const SamplingParams& own : params) {
    rows.push_back({.params = &own, .top_logprobs = kMaxTopLogprobs});
    all.insert(all.end(), logits.begin(), logits.end());
  }
  rows[0].logits_row = 2;
  rows[2].logits_row = 0;
  rows[2].given_token = 77;
  std::vector<SampleResult> results(rows.size());
  backend_->sample(*upload(*backend_, all, kVocabulary), rows, results);

  for (size_t i = 0; i < rows.size(); ++i) {
    rows[i].logits_row.reset();
    const SampleResult wanted = sample(*make_ref_backend({}), logits, rows[i]);
    EXPECT_EQ(results[i].chosen.token, wanted.chosen.token);
    EXPECT_EQ(results[i].chosen.rank, wanted.chosen.rank);
    EXPECT_NEAR(results[i].chosen.logprob, wanted.chosen.logprob, 2e-5);
    for (int place = 0; place < kMaxTopLogprobs; ++place) {
      EXPECT_EQ(results[i].top[place].token, wanted.top[place].token);
    }
  }
}

OCTAVO_FOR_EACH_BACKEND(Sampler);

}  // namespace
}  // namespace octavo
