#include <gtest/gtest.h>

#include "engine/tiny_model.h"
#include "loader/model_plan.h"
#include "loader/model_report.h"
#include "sched/window_pool.h"

namespace octavo {
namespace {

struct Formats {
  const char* quantization;
  DType kv_cache;
  std::string_view family = kTinyDense;

  bool has_state() const { return family == kTinyHybrid || family == kTinySparse; }
};

void PrintTo(const Formats& formats, std::ostream* out) {
  *out << (*formats.quantization != 0 ? "int8" : "bfloat16") << "_" << name_of(formats.kv_cache)
       << (formats.family == kTinyHybrid    ? "_hybrid"
           : formats.family == kTinyWindows ? "_windows"
           : formats.family == kTinySparse  ? "_sparse"
                                            : "");
}

class SameBits : public testing::TestWithParam<Formats> {
 protected:
  static constexpr int kPromptTokens = 250;
  static constexpr int kNewTokens = 40;

  void SetUp() override {
    options_.quantization = GetParam().quantization;
    options_.kv_cache_dtype = GetParam().kv_cache;
    request_.logprobs = kMaxTopLogprobs;
    request_.prompt_logprobs = 2;
    EngineOptions plain = options_;
    plain.speculation = false;
    Engine engine(plain);
    alone_ = answer(engine, request_);
    ASSERT_EQ(alone_.logprobs.size(), kNewTokens);
    ASSERT_EQ(alone_.prompt_logprobs.size(), kPromptTokens - 1);
  }

  // Runs the request at `place` among 16 others, and compares it with its run alone.
  EngineStats expect_same_among_others(int place) {
    std::vector<Request> requests;
    requests.reserve(17);
    for (int i = 0; i < 16; ++i) requests.push_back(random_request(i + 100, 1 + 9 * i, 60 - i));
    requests.insert(requests.begin() + place, request_);
    Engine engine(options_);
    const Answer busy = answer_all(engine, requests)[place];
    EXPECT_EQ(busy.tokens, alone_.tokens);
    EXPECT_TRUE(busy.logprobs == alone_.logprobs);
    EXPECT_TRUE(busy.prompt_logprobs == alone_.prompt_logprobs);
    return engine.stats();
  }

  TinyModel model_{GetParam().family};
  EngineOptions options_ = model_.options();
  Request request_ = random_request(7, kPromptTokens, kNewTokens);
  Answer alone_;
};

TEST_P(SameBits, UnderAnyChunkSizeAndThreadCount) {
  for (const int threads : {1, 2, 3}) {
    for (const int step_tokens : {1, 5, 32, 67, 129, 512}) {
      SCOPED_TRACE(fmt::format("{} threads, {} tokens a step", threads, step_tokens));
      options_.threads = threads;
      options_.max_num_batched_tokens = step_tokens;
      Engine engine(options_);
      const Answer chunked = answer(engine, request_);
      ASSERT_GE(engine.stats().steps, kPromptTokens / step_tokens);
      EXPECT_TRUE(chunked.logprobs == alone_.logprobs);
      EXPECT_TRUE(chunked.prompt_logprobs == alone_.prompt_logprobs);
    }
  }
}

TEST_P(SameBits, OnSixtyFourThreads) {
  options_.threads = 64;
  Engine engine(options_);
  const Answer wide = answer(engine, request_);
  EXPECT_TRUE(wide.logprobs == alone_.logprobs);
  EXPECT_TRUE(wide.prompt_logprobs == alone_.prompt_logprobs);
}

TEST_P(SameBits, AmongSixteenOthers) {
  for (const int threads : {1, 2, 3}) {
    options_.threads = threads;
    options_.max_num_batched_tokens = 23 + 100 * (threads - 1);
    EXPECT_GE(expect_same_among_others(8 * (threads - 1)).shared_steps, kNewTokens);
  }
}

TEST_P(SameBits, AfterPreemption) {
  ModelPlan plan = plan_model(options_);
  const ModelReport& report = plan.report;
  options_.kv_cache_memory_bytes =
      kPageTokens * (13 * report.kv_bytes_per_token - 8 * report.window_bytes_per_token);
  if (plan.window > 0) options_.max_num_batched_tokens = 32;
  plan = plan_model(options_);
  // A windowed cache must have room for two sequences, or ours would wait and not start.
  while (plan.window > 0 &&
         plan.window_pages - plan.spare_window_pages < 2 * WindowPool::most_promised(plan.window)) {
    *options_.kv_cache_memory_bytes += 1000;
    plan = plan_model(options_);
  }
  // The first request and ours fill all pages. When the first needs one more, ours must go.
  const int first_tokens = (plan.cache_pages - 8) * kPageTokens - 20;
  Engine engine(options_);
  const Answer preempted = answer_all(engine, {random_request(1, first_tokens, 60), request_})[1];
  ASSERT_GT(engine.stats().preemptions, 0);
  EXPECT_TRUE(preempted.logprobs == alone_.logprobs);
  EXPECT_TRUE(preempted.prompt_logprobs == alone_.prompt_logprobs);
  EXPECT_GT(expect_same_among_others(5).preemptions, 0);
}

TEST_P(SameBits, FromThePrefixCache) {
  request_.prompt_logprobs.reset();
  Engine engine(options_);
  EXPECT_EQ(answer(engine, request_).last.cached_tokens, 0);

  Request longer = request_;
  longer.prompt.insert(longer.prompt.end(), alone_.tokens.begin(), alone_.tokens.begin() + 10);
  longer.max_tokens = kNewTokens - 10;
  const std::vector<Answer> warm = answer_all(engine, {request_, longer, request_});
  EXPECT_EQ(warm[0].last.cached_tokens, 224);
  EXPECT_TRUE(warm[0].logprobs == alone_.logprobs && warm[2].logprobs == alone_.logprobs);
  // This hit includes tokens that were generated. A hybrid keeps only the last of their snapshots.
  EXPECT_EQ(warm[1].last.cached_tokens, GetParam().has_state() ? 224 : 256);
  EXPECT_TRUE(warm[1].logprobs == std::vector(alone_.logprobs.begin() + 10, alone_.logprobs.end()));
}

TEST_P(SameBits, WithDraftsThatStand) {
  request_.prompt_logprobs.reset();
  Engine engine(options_);
  answer(engine, request_);
  EXPECT_TRUE(answer(engine, request_).logprobs == alone_.logprobs);
  EXPECT_GT(engine.stats().accepted_tokens, kNewTokens / 4);
}

TEST_P(SameBits, WhenAPromptGoesOnFromAWholeAnswer) {
  Request longer = request_;
  longer.prompt_logprobs.reset();
  longer.prompt.insert(longer.prompt.end(), alone_.tokens.begin(), alone_.tokens.end() - 1);
  longer.max_tokens = 1;
  Engine engine(options_);
  answer(engine, request_);
  const Answer warm = answer(engine, longer);
  EXPECT_EQ(warm.last.cached_tokens, 288);
  EXPECT_TRUE(warm.logprobs.at(0) == alone_.logprobs.back());
}

TEST_P(SameBits, WhenTheAnswerIsScoredAsAPrompt) {
  Request scoring = request_;
  scoring.prompt.insert(scoring.prompt.end(), alone_.tokens.begin(), alone_.tokens.end());
  scoring.prompt_logprobs = kMaxTopLogprobs;
  scoring.max_tokens = 0;
  Engine engine(options_);
  const std::vector<PositionLogprobs> scored = answer(engine, scoring).prompt_logprobs;
  ASSERT_EQ(scored.size(), kPromptTokens + kNewTokens - 1);
  EXPECT_TRUE(std::vector(scored.end() - kNewTokens, scored.end()) == alone_.logprobs);
}

INSTANTIATE_TEST_SUITE_P(, SameBits,
                         testing::Values(Formats{"int8", DType::kInt8},
                                         Formats{"int8", DType::kFloat8},
                                         Formats{"", DType::kFloat16},
                                         Formats{"int8", DType::kInt8, kTinyHybrid},
                                         Formats{"", DType::kFloat16, kTinyHybrid},
                                         Formats{"int8", DType::kInt8, kTinyWindows},
                                         Formats{"", DType::kFloat16, kTinyWindows},
                                         Formats{"int8", DType::kInt8, kTinySparse}));

}  // namespace
}  // namespace octavo
