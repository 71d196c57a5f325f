#include <gmock/gmock.h>

#include <algorithm>
#include <cmath>
#include <functional>

#include "engine/tiny_model.h"
#include "loader/model_report.h"
#include "profile/token_cost.h"
#include "support/input_error.h"

namespace octavo {
namespace {

using testing::HasSubstr;

class EngineTest : public testing::Test {
 protected:
  static Request forced(TokenId token, int max_tokens) {
    Request request = random_request(1, 5, max_tokens);
    request.ignore_eos = false;
    request.sampling.logit_bias = {{token, 100}};
    return request;
  }

  TinyModel model_;
  Engine engine_{model_.options()};
};

TEST_F(EngineTest, StopsAtEosWithoutPrintingIt) {
  const Answer result = answer(engine_, forced(kTinyEos, 10));
  EXPECT_THAT(result.tokens, testing::ElementsAre(kTinyEos));
  EXPECT_EQ(result.text, "");
  EXPECT_EQ(result.last.finish_reason, FinishReason::kStop);
  EXPECT_TRUE(std::holds_alternative<std::monostate>(result.last.stop_reason));
}

TEST_F(EngineTest, MinTokensHoldsBackEosAndStopStrings) {
  Request request = forced(kTinyEos, 10);
  request.min_tokens = 4;
  EXPECT_EQ(answer(engine_, request).tokens.size(), 5);

  request = forced('a', 10);
  request.text.stop = {"a"};
  request.min_tokens = 3;
  const Answer result = answer(engine_, request);
  EXPECT_EQ(result.text, "aaa");
  EXPECT_EQ(std::get<std::string>(result.last.stop_reason), "a");
}

TEST_F(EngineTest, NamesTheStopTokenAndFlushesHeldText) {
  Request request = forced('x', 3);
  request.text.stop = {"xxxx"};
  EXPECT_EQ(answer(engine_, request).text, "xxx");
  request.stop_token_ids = {'x'};
  EXPECT_EQ(std::get<TokenId>(answer(engine_, request).last.stop_reason), 'x');
}

TEST_F(EngineTest, CutsTheAnswerToTheContext) {
  for (const int max_tokens : {50, 10 * kTinyContext}) {
    const Answer result = answer(engine_, random_request(1, kTinyContext - 3, max_tokens));
    EXPECT_EQ(result.tokens.size(), 3);
    EXPECT_EQ(result.last.finish_reason, FinishReason::kLength);
  }
  for (const int prompt_tokens : {kTinyContext, kTinyContext + 1}) {
    EXPECT_THROW(engine_.validate(random_request(1, prompt_tokens, 1)), ContextLengthError);
  }
}

TEST_F(EngineTest, CancellingEndsARequestWithinAStepAndFreesItsPages) {
  std::promise<RequestId> id;
  std::promise<int> tokens_at_end;
  const std::shared_future<RequestId> known_id = id.get_future();
  int tokens = 0;
  id.set_value(engine_.submit(random_request(1, 100, 200), [&](const Update& update) {
    if (update.token && ++tokens == 3) engine_.cancel(known_id.get());
    if (update.finish_reason) {
      tokens_at_end.set_value(update.finish_reason == FinishReason::kCancelled ? tokens : -1);
    }
  }));
  EXPECT_EQ(tokens_at_end.get_future().get(), 3);
  answer(engine_, random_request(2, 1, 1));
  EXPECT_LE(engine_.stats().used_pages, 1);
}

TEST_F(EngineTest, EndsOpenRequestsWhenDestroyed) {
  int finished = 0;
  {
    Engine engine(model_.options());
    for (int i = 0; i < 200; ++i) {
      engine.submit(random_request(i, 100, 200),
                    [&](const Update& update) { finished += update.finish_reason ? 1 : 0; });
    }
  }
  EXPECT_EQ(finished, 200);
}

TEST_F(EngineTest, NamesTheFieldOfABadRequest) {
  const std::vector<std::pair<std::string, std::function<void(Request&)>>> faults = {
      {"prompt", [](Request& r) { r.prompt.clear(); }},
      {"prompt", [](Request& r) { r.prompt[0] = kTinyVocab; }},
      {"prompt", [](Request& r) { r.prompt[0] = -1; }},
      {"input_tokens", [](Request& r) { r.prompt.resize(kTinyContext + 1); }},
      {"max_tokens", [](Request& r) { r.prompt.resize(kTinyContext); }},
      {"max_tokens", [](Request& r) { r.max_tokens = -1; }},
      {"min_tokens", [](Request& r) { r.min_tokens = 11; }},
      {"temperature", [](Request& r) { r.sampling.temperature = std::nanf(""); }},
      {"top_p", [](Request& r) { r.sampling.top_p = 0; }},
      {"top_k", [](Request& r) { r.sampling.top_k = -2; }},
      {"min_p", [](Request& r) { r.sampling.min_p = 1.5; }},
      {"repetition_penalty", [](Request& r) { r.sampling.repetition_penalty = 0; }},
      {"logit_bias", [](Request& r) { r.sampling.logit_bias = {{kTinyVocab, 1}}; }},
      {"stop_token_ids", [](Request& r) { r.stop_token_ids = {-5}; }},
      {"stop", [](Request& r) { r.text.stop = {""}; }},
      {"logprobs", [](Request& r) { r.logprobs = kMaxTopLogprobs + 1; }},
  };
  for (const auto& [field, spoil] : faults) {
    Request request = random_request(1, 5, 10);
    spoil(request);
    try {
      engine_.validate(request);
      ADD_FAILURE() << "accepted a bad " << field;
    } catch (const RequestError& error) {
      EXPECT_EQ(error.param(), field);
    }
  }
}

TEST_F(EngineTest, TheReferenceBackEndGivesTheSameAnswer) {
  EngineOptions options = model_.options();
  options.dtype = DType::kFloat32;
  Request request = random_request(3, 40, 10);
  request.logprobs = 0;
  Engine cpu(options);
  options.device = Device::kReference;
  Engine reference(options);
  const Answer got = answer(cpu, request);
  const Answer wanted = answer(reference, request);
  ASSERT_EQ(got.tokens, wanted.tokens);
  for (size_t i = 0; i < got.tokens.size(); ++i) {
    EXPECT_NEAR(got.logprobs[i].chosen.logprob, wanted.logprobs[i].chosen.logprob, 1e-4);
  }
}

TEST_F(EngineTest, SaltsTenantsAndTheFlagSeparatePrefixes) {
  Request request = random_request(1, 100, 1);
  answer(engine_, request);
  EXPECT_EQ(answer(engine_, request).last.cached_tokens, 96);
  request.cache_salt = "other";
  EXPECT_EQ(answer(engine_, request).last.cached_tokens, 0);
  EXPECT_EQ(answer(engine_, request).last.cached_tokens, 96);
  request.tenant = TenantId{1};
  EXPECT_EQ(answer(engine_, request).last.cached_tokens, 0);
  EXPECT_EQ(answer(engine_, request).last.cached_tokens, 96);

  EngineOptions options = model_.options();
  options.enable_prefix_caching = false;
  Engine uncached(options);
  answer(uncached, request);
  EXPECT_EQ(answer(uncached, request).last.cached_tokens, 0);
}

TEST_F(EngineTest, AFullQueueRefusesAGroupWhole) {
  EngineOptions options = model_.options();
  options.max_num_seqs = 1;
  options.max_waiting_requests = 2;
  std::promise<void> release;
  const std::shared_future<void> released = release.get_future();
  const Submission held = {random_request(1, 5, 1), [=](const Update&) { released.wait(); }};
  Engine engine(options);
  engine.submit_all({held, held});
  EXPECT_THROW(engine.submit_all({held, held}), QueueFullError);
  EXPECT_NO_THROW(engine.submit_all({held}));
  EXPECT_THROW(engine.submit_all({held}), QueueFullError);
  Submission of_another_key = held;
  of_another_key.request.tenant = TenantId{1};
  EXPECT_NO_THROW(engine.submit_all({of_another_key}));
  release.set_value();
}

TEST(ModelPlan, ChoosesTheCacheFromTheWeights) {
  const TinyModel model;
  EngineOptions options = model.options();
  EXPECT_EQ(inspect_model(options).kv_cache_dtype, DType::kFloat16);
  options.quantization = "int8";
  EXPECT_EQ(inspect_model(options).kv_cache_dtype, DType::kInt8);
  EXPECT_EQ(inspect_model(options).weight_dtype, DType::kInt8);
  options.quantization = "";
  options.dtype = DType::kFloat32;
  EXPECT_EQ(inspect_model(options).kv_cache_dtype, DType::kFloat32);
}

TEST(ModelPlan, ShortensOnlyAnAutomaticContextToFitTheCache) {
  const TinyModel model;
  EngineOptions options = model.options();
  options.kv_cache_memory_bytes = 100 * inspect_model(options).kv_bytes_per_token;
  EXPECT_EQ(inspect_model(options).max_model_len, 96);
  options.max_model_len = 97;
  EXPECT_THAT(input_error_of([&] { inspect_model(options); }),
              HasSubstr("--kv-cache-memory-bytes"));
}

TEST(ModelPlan, RefusesFlagsThatDoNotSuitTheModel) {
  const TinyModel model;
  const auto error_with = [&](const std::function<void(EngineOptions&)>& change) {
    EngineOptions options = model.options();
    change(options);
    return input_error_of([&] { const Engine engine(options); });
  };
  EXPECT_THAT(error_with([](EngineOptions& o) { o.quantization = "quark"; }),
              HasSubstr("config.json, which is not quantized"));
  EXPECT_THAT(error_with([](EngineOptions& o) { o.max_model_len = kTinyContext + 1; }),
              HasSubstr("--max-model-len 401"));
  EXPECT_THAT(error_with([](EngineOptions& o) { o.max_num_batched_tokens = 2'000'000'000; }),
              HasSubstr("of memory"));
}

TEST(ModelPlan, DummyWeightsBeyondMemoryAreRefusedBeforeAnyIsMade) {
  const TinyModel model(kTinyDense);
  EngineOptions options = model.options();
  options.hf_overrides = JsonObject::parse(
      R"({"hidden_size": 16384, "intermediate_size": 65535, "num_hidden_layers": 1024})");
  const ModelPlan plan = plan_model(options);
  EXPECT_THAT(input_error_of([&] { open_planned_weights(plan, LoadFormat::kDummy); }),
              testing::HasSubstr("need at least 3.3 TB"));
}

TEST(TokenCost, LeavesOutTheCacheOfADraftModel) {
  const TinyModel model;
  EngineOptions options = model.options();
  const ModelPlan alone = plan_model(options);
  options.speculative_config =
      JsonObject::parse(fmt::format(R"({{"model": "{}"}})", options.model));
  const ModelPlan drafted = plan_model(options);
  ASSERT_GT(drafted.report.kv_bytes_per_token, alone.report.kv_bytes_per_token);
  EXPECT_EQ(count_token_cost(drafted, 1).kv_bytes_per_position, alone.report.kv_bytes_per_token);
}

}  // namespace
}  // namespace octavo
