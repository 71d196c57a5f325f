#include "draft/recall.h"

#include <gmock/gmock.h>

#include <numeric>

#include "engine/tiny_model.h"

namespace octavo {
namespace {

using testing::ElementsAre;
using testing::ElementsAreArray;
using testing::IsEmpty;

std::vector<TokenId> run_of(TokenId first, int count) {
  std::vector<TokenId> tokens(count);
  std::iota(tokens.begin(), tokens.end(), first);
  return tokens;
}

class Recalling : public testing::Test {
 protected:
  std::vector<TokenId> guess(const std::vector<TokenId>& tokens, int most, uint64_t salt = 1) {
    recall_.guess({.tokens = &tokens, .cache_salt = salt}, most, guesses_);
    return {guesses_.tokens().begin(), guesses_.tokens().end()};
  }

  Recall recall_{parse_speculation({})};
  Guesses guesses_;
};

TEST_F(Recalling, CopiesFromTheLongestMatchAndGrowsSurerWhenThatIsRight) {
  const std::vector<TokenId> text = {1, 2, 3, 4, 5, 6, 9, 2, 3, 7, 1, 2, 3};
  EXPECT_THAT(guess(text, 3), ElementsAre(4, 5, 6));
  const float first = guesses_.chances()[0];
  guesses_.settle(run_of(4, 3));
  guess(text, 3);
  const float second = guesses_.chances()[0];
  EXPECT_GT(second, first);
  guesses_.settle(run_of(0, 1));
  guess(text, 3);
  EXPECT_LT(guesses_.chances()[0], second);
}

TEST_F(Recalling, PrefersWhatFollowedThePairToWhatFollowedItsLastToken) {
  for (int lesson = 0; lesson < 4; ++lesson) {
    recall_.learn(1, {10, 11}, std::array{TokenLogprob{12, -0.1F}});
    recall_.learn(1, {20, 11}, std::array{TokenLogprob{22, -0.1F}});
    recall_.learn(1, {11, 22}, std::array{TokenLogprob{23, -0.1F}});
  }
  EXPECT_THAT(guess({10, 11}, 1), ElementsAre(12));
  EXPECT_THAT(guess({20, 11}, 2), ElementsAre(22, 23));
  EXPECT_THAT(guess({20, 11}, 2, /*salt=*/2), IsEmpty());
}

TEST_F(Recalling, CopiesAnEarlierAnswerToItsEndAndNeverAnotherSalts) {
  recall_.keep_answer(1, run_of(100, 10));
  recall_.keep_answer(2, run_of(200, 10));
  EXPECT_THAT(guess(run_of(100, 6), 16), ElementsAreArray(run_of(106, 4)));
  EXPECT_THAT(guess(run_of(200, 6), 16), IsEmpty());
  // Another salt's answer now lies where the first one did.
  recall_.keep_answer(2, std::vector<TokenId>(EarlierAnswers::kTokens, 7));
  EXPECT_THAT(guess(run_of(100, 6), 16), IsEmpty());
}

TEST(DefaultDrafts, WhatIsLearnedStaysWithItsKeyAndSalt) {
  const TinyModel model;
  EngineOptions options = model.options();
  options.enable_prefix_caching = false;
  Engine engine(options);
  const auto steps_for = [&](int tenant, const char* salt) {
    Request request = random_request(1, 20, 100);
    request.tenant = static_cast<TenantId>(tenant);
    request.cache_salt = salt;
    const uint64_t before = engine.stats().steps;
    answer(engine, request);
    while (engine.stats().running_requests > 0) std::this_thread::yield();
    return engine.stats().steps - before;
  };
  const uint64_t first = steps_for(1, "");
  EXPECT_LT(steps_for(1, ""), first / 2);
  EXPECT_GT(steps_for(2, ""), first * 9 / 10);
  EXPECT_GT(steps_for(1, "secret"), first * 9 / 10);
}

}  // namespace
}  // namespace octavo
