// The engine on ranks that are threads. tests/python has the real processes.
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "comm/thread_ranks.h"
#include "engine/tiny_model.h"
#include "loader/model_report.h"
#include "loader/run_on_ranks.h"
#include "ranks/rank_group.h"
#include "support/input_error.h"

namespace octavo {
namespace {

using testing::HasSubstr;
using testing::StartsWith;

void lead_threads(const std::vector<EngineOptions>& by_rank, const LeadRanks& lead) {
  const auto count = static_cast<int>(by_rank.size());
  on_thread_ranks(count, [&](std::unique_ptr<Transport> transport) {
    Alarm alarm([](const std::string& reason) { ADD_FAILURE() << reason; });
    EngineOptions options = by_rank[transport->rank()];
    RankGroup group(std::move(transport), alarm, options);
    options.tensor_parallel_size = count;
    options.rank_group = &group;
    if (group.shard().rank > 0) {
      EXPECT_TRUE(follow_orders(options));
      return;
    }
    lead(options);
    group.give_order(RankOrder::Kind::kSucceed);
  });
}

class OnRanks : public testing::Test {
 protected:
  OnRanks() {
    options_.dtype = DType::kFloat32;
    request_.logprobs = 3;
  }

  // No size of the model but its heads divides by 2, and two ranks share each KV head.
  TinyModel model_{kTinyHybrid};
  EngineOptions options_ = [&] {
    EngineOptions options = model_.options();
    options.hf_overrides = JsonObject::parse(R"({"num_key_value_heads": 1, "vocab_size": 301})");
    return options;
  }();
  Request request_ = random_request(7, 150, 20);
};

TEST_F(OnRanks, AnswerAsOneDoesAndToTheBitWhenPreempted) {
  Engine one(options_);
  const Answer wanted = answer(one, request_);
  Answer alone;
  lead_threads({options_, options_}, [&](const EngineOptions& options) {
    Engine engine(options);
    alone = answer(engine, request_);
  });
  ASSERT_EQ(alone.tokens, wanted.tokens);
  for (size_t i = 0; i < wanted.logprobs.size(); ++i) {
    EXPECT_NEAR(alone.logprobs[i].chosen.logprob, wanted.logprobs[i].chosen.logprob, 5e-4);
  }

  options_.max_num_batched_tokens = 37;
  options_.max_model_len = 192;
  options_.kv_cache_memory_bytes = 7 * kPageTokens * inspect_model(options_).kv_bytes_per_token;
  lead_threads({options_, options_}, [&](const EngineOptions& options) {
    Engine engine(options);
    const auto answers = answer_all(engine, {random_request(1, 30, 120), request_, request_});
    EXPECT_GT(engine.stats().preemptions, 0);
    EXPECT_TRUE(answers[1].logprobs == alone.logprobs);
    EXPECT_TRUE(answers[2].logprobs == alone.logprobs);
  });
}

TEST_F(OnRanks, GiveTheSameBitsWithDrafts) {
  request_.allowed_token_ids = {'a', 'b'};
  std::vector<Answer> answers;
  for (const char* config : {"", R"({"method": "ngram"})"}) {
    if (*config != 0) options_.speculative_config = JsonObject::parse(config);
    options_.speculation = *config != 0;
    lead_threads({options_, options_}, [&](const EngineOptions& options) {
      Engine engine(options);
      answers.push_back(answer(engine, request_));
      EXPECT_EQ(engine.stats().accepted_tokens > 0, *config != 0);
    });
  }
  EXPECT_TRUE(answers[0].logprobs == answers[1].logprobs);
}

TEST_F(OnRanks, AnotherRanksFailureReachesTheFirst) {
  const auto error_with = [&](const EngineOptions& second) {
    std::string error;
    lead_threads({options_, second}, [&](const EngineOptions& options) {
      error = input_error_of([&] { const Engine engine(options); });
    });
    return error;
  };
  EngineOptions lost = options_;
  lost.model += "/absent";
  EXPECT_THAT(error_with(lost), AllOf(StartsWith("Rank 1: "), HasSubstr("no such folder")));
  EngineOptions shorter = options_;
  shorter.max_model_len = 64;
  EXPECT_THAT(error_with(shorter), StartsWith("Rank 1: Its context or cache size differs"));
}

TEST_F(OnRanks, SizeIsNotIgnoredWithoutRanks) {
  options_.tensor_parallel_size = 2;
  EXPECT_THAT(input_error_of([&] { const Engine engine(options_); }),
              HasSubstr("--tensor-parallel-size"));
}

}  // namespace
}  // namespace octavo
