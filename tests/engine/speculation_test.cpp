#include <gmock/gmock.h>

#include "engine/tiny_model.h"
#include "loader/model_report.h"
#include "ops/batch.h"
#include "support/input_error.h"
#include "text/grammar/grammar.h"

namespace octavo {
namespace {

using testing::HasSubstr;

// Many layers make drafts cheap enough to be tried.
constexpr const char* kDeep = R"({"num_hidden_layers": 14})";

// With two likely tokens, any drafter is right about half of the time.
Request guessable_request(uint64_t seed, int prompt_tokens, int new_tokens) {
  Request request = random_request(seed, prompt_tokens, new_tokens);
  request.sampling.logit_bias = {{'a', 20}, {'b', 20}};
  request.logprobs = 2;
  return request;
}

std::string with_draft(const TinyModel& draft) {
  return fmt::format(R"({{"model": "{}", "num_speculative_tokens": 5}})", draft.options().model);
}

struct Method {
  const char* name;
  bool hybrid;
};

void PrintTo(const Method& method, std::ostream* out) {
  *out << method.name << (method.hybrid ? "_hybrid" : "");
}

class Speculation : public testing::TestWithParam<Method> {
 protected:
  Speculation() {
    plain_.quantization = "int8";
    plain_.hf_overrides = JsonObject::parse(kDeep);
    options_ = plain_;
    plain_.speculation = false;
    const std::string name = GetParam().name;
    if (name == "auto") return;
    options_.speculative_config = JsonObject::parse(
        name == "draft_model" ? with_draft(draft_) : fmt::format(R"({{"method": "{}"}})", name));
  }

  // Returns the figures of the engine with speculation.
  EngineStats expect_same(const std::vector<std::vector<Request>>& groups) const {
    Engine plain(plain_);
    Engine engine(options_);
    for (const std::vector<Request>& group : groups) {
      const std::vector<Answer> wanted = answer_all(plain, group);
      const std::vector<Answer> got = answer_all(engine, group);
      for (size_t i = 0; i < group.size(); ++i) {
        EXPECT_EQ(got[i].text, wanted[i].text);
        EXPECT_TRUE(got[i].logprobs == wanted[i].logprobs);
        EXPECT_EQ(got[i].last.finish_reason, wanted[i].last.finish_reason);
      }
    }
    const EngineStats stats = engine.stats();
    EXPECT_GT(stats.accepted_tokens, 5);
    EXPECT_GT(stats.draft_tokens, stats.accepted_tokens);
    return stats;
  }

  TinyModel model_{GetParam().hybrid ? kTinyHybrid : kTinyDense};
  TinyModel draft_;
  EngineOptions plain_ = model_.options();
  EngineOptions options_;
};

TEST_P(Speculation, ChangesNoBitAtAnyTemperatureOrWithPenaltiesAndStops) {
  std::vector<Request> requests(4, guessable_request(1, 40, 70));
  requests[0].sampling.temperature = 0;
  requests[1].sampling.temperature = 2;
  requests[2].sampling.frequency_penalty = 0.3F;
  requests[3].text.stop = {"aaaaa"};
  requests[3].min_tokens = 20;
  Request to_the_end = guessable_request(2, kTinyContext - 30, 100);
  expect_same({{requests[0]}, {requests[1]}, {requests[2]}, {requests[3]}, {to_the_end}, requests});
}

TEST_P(Speculation, ChangesNoBitUnderAGrammar) {
  Request request = guessable_request(3, 5, 90);
  const Engine compiler(plain_);
  request.grammar = compiler.compile_grammar({GrammarSpec::Kind::kRegex, "([ab]{7}-){9}"});
  expect_same({{request}});
}

TEST_P(Speculation, LeavesThePrefixCacheRight) {
  const Request first = guessable_request(4, 45, 60);
  Request longer = first;
  Engine plain(plain_);
  const std::vector<TokenId> tokens = answer(plain, first).tokens;
  longer.prompt.insert(longer.prompt.end(), tokens.begin(), tokens.end());
  EXPECT_EQ(expect_same({{first}, {longer}, {first}}).prefix_cache_hits, 96 + 32);
}

TEST_P(Speculation, ChangesNoBitWhenPreempted) {
  options_.max_model_len = 160;
  options_.max_num_batched_tokens = 19;
  options_.kv_cache_memory_bytes = 6 * kPageTokens * inspect_model(options_).kv_bytes_per_token;
  const EngineStats stats = expect_same(
      {{guessable_request(5, 30, 110), guessable_request(6, 50, 90), guessable_request(7, 3, 60)}});
  EXPECT_GT(stats.preemptions, 0);
}

INSTANTIATE_TEST_SUITE_P(, Speculation,
                         testing::Values(Method{"auto", false}, Method{"auto", true},
                                         Method{"ngram", false}, Method{"ngram", true},
                                         Method{"draft_model", false}, Method{"draft_model", true},
                                         Method{"mtp", true}));

// In FP32 the model is dearer than its own int8 copy, whose guesses are then nearly all right. They
// would not be if the draft's cache ever held a stale or missing token.
TEST(DraftModel, KeepsItsCacheInStep) {
  const TinyModel model;
  EngineOptions options = model.options();
  options.hf_overrides = JsonObject::parse(R"({"torch_dtype": "float32"})");
  options.speculative_config = JsonObject::parse(with_draft(model));
  options.max_num_batched_tokens = 50;
  options.max_model_len = 256;
  options.kv_cache_memory_bytes = 8 * kPageTokens * inspect_model(options).kv_bytes_per_token;
  Engine engine(options);
  for (const int seed : {1, 1, 2, 3}) {
    Request request = random_request(seed, 100, 120);
    request.sampling.temperature = 0;
    answer(engine, request);
  }
  const EngineStats stats = engine.stats();
  EXPECT_GT(stats.accepted_tokens, 300);
  EXPECT_GT(stats.accepted_tokens, stats.draft_tokens * 8 / 10);
}

TEST(SpeculativeConfig, AFaultIsNamed) {
  const TinyModel model;
  const TinyModel hybrid(kTinyHybrid);
  const std::pair<std::string, const char*> cases[] = {
      {R"({"method": "eagle3"})", "It must be ngram, draft_model or mtp"},
      {"{}", "It must be ngram, draft_model or mtp"},
      {R"({"method": "draft_model"})", "Name the draft model"},
      {R"({"method": "ngram", "model": "a/b"})", "Only draft_model takes a model"},
      {R"({"method": "ngram", "num_speculative_tokens": 17})", "num_speculative_tokens"},
      {R"({"method": "ngram", "prompt_lookup_min": 4, "prompt_lookup_max": 3})", "must not exceed"},
      {R"({"method": "ngram", "speculative_token_tree": "[]"})", "'speculative_token_tree'"},
      {R"({"method": "mtp"})", "qwen3 models have no mtp head"},
      {with_draft(hybrid), "has recurrent state"}};
  EngineOptions options = model.options();
  for (const auto& [config, message] : cases) {
    options.speculative_config = JsonObject::parse(config);
    EXPECT_THAT(input_error_of([&] { inspect_model(options); }), HasSubstr(message));
  }
  options.speculative_config = JsonObject::parse(with_draft(model));
  options.hf_overrides = JsonObject::parse(R"({"vocab_size": 301})");
  EXPECT_THAT(input_error_of([&] { inspect_model(options); }), HasSubstr("same tokenizer"));
  options.speculation = false;
  EXPECT_THAT(input_error_of([&] { inspect_model(options); }),
              HasSubstr("--no-speculation excludes"));
}

}  // namespace
}  // namespace octavo
