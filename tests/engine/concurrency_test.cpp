// Threads that use one engine at once, and requests that share it.
#include <gmock/gmock.h>

#include <atomic>
#include <latch>
#include <stdexcept>
#include <thread>

#include "engine/tiny_model.h"

namespace octavo {
namespace {

using testing::HasSubstr;

class SharedEngine : public testing::TestWithParam<std::string_view> {};

// The newcomer takes a slot from the choices, and others of them rest.
TEST_P(SharedEngine, ASmallRequestPassesManyChoicesAndChangesNoBit) {
  constexpr int kChoices = 24;
  const TinyModel model(GetParam());
  EngineOptions options = model.options();
  options.max_num_seqs = kChoices;
  options.speculative_config =
      JsonObject::parse(R"({"method": "ngram", "num_speculative_tokens": 2})");
  Engine engine(options);
  std::vector<Request> requests;
  for (int seed = 0; seed <= kChoices; ++seed) {
    requests.push_back(random_request(seed, 4, seed < kChoices ? 12 : 3));
    requests.back().logprobs = 0;
  }
  const std::vector<Answer> expected = answer_all(engine, requests);

  std::vector<Answer> answers(requests.size());
  std::vector<int> order_of_ends;
  const auto open = std::make_shared<std::latch>(kChoices + 1);
  const auto handler_of = [&](int index) {
    return [&, open, index](const Update& update) {
      answers[index].add(update);
      if (!update.finish_reason) return;
      order_of_ends.push_back(index);
      open->count_down();
    };
  };
  std::vector<Submission> choices;
  choices.reserve(kChoices);
  for (int i = 0; i < kChoices; ++i) choices.push_back({requests[i], handler_of(i)});
  choices[0].handler = [&, first = handler_of(0)](const Update& update) {
    if (answers[0].tokens.size() == 2) engine.submit(requests.back(), handler_of(kChoices));
    first(update);
  };
  engine.submit_all(std::move(choices));
  open->wait();
  EXPECT_EQ(order_of_ends.front(), kChoices);
  for (size_t i = 0; i < answers.size(); ++i)
    EXPECT_EQ(answers[i].logprobs, expected[i].logprobs) << i;
}

INSTANTIATE_TEST_SUITE_P(Families, SharedEngine, testing::Values(kTinyDense, kTinyHybrid),
                         [](const auto& test) { return test.index == 0 ? "Dense" : "Hybrid"; });

TEST(Concurrency, EveryRequestEndsOnceWhileThreadsSubmitAndCancel) {
  constexpr int kThreads = 4;
  constexpr int kRequests = 25;
  const TinyModel model;
  std::atomic<int> ends = 0;
  {
    EngineOptions options = model.options();
    options.max_num_seqs = 4;
    Engine engine(options);
    std::vector<std::jthread> threads;
    threads.reserve(kThreads);
    for (uint32_t tenant = 0; tenant < kThreads; ++tenant) {
      threads.emplace_back([&, tenant] {
        for (int seed = 0; seed < kRequests; ++seed) {
          Request request = random_request(seed, 8, 4);
          request.tenant = TenantId{tenant};
          const RequestId id = engine.submit(
              request, [&](const Update& update) { ends += update.finish_reason ? 1 : 0; });
          if (seed % 5 == 0) answer(engine, request);
          if (seed % 2 == 0) engine.cancel(id);
          EXPECT_LE(engine.stats().running_requests, 4);
        }
      });
    }
  }
  EXPECT_EQ(ends, kThreads * kRequests);
}

TEST(Concurrency, AFailureIsReportedAfterOpenRequestsAreTold) {
  const TinyModel model;
  Update last;
  std::promise<Update> last_at_failure;
  Engine engine(model.options());
  engine.on_failure([&] { last_at_failure.set_value(last); });
  engine.submit(random_request(1, 5, 10), [&](const Update& update) {
    last = update;
    if (update.token) throw std::runtime_error("The card is gone.");
  });
  EXPECT_EQ(last_at_failure.get_future().get().finish_reason, FinishReason::kError);
  EXPECT_EQ(engine.failure(), "The card is gone.");
  EXPECT_THAT(answer(engine, random_request(1, 5, 10)).last.error, HasSubstr("stopped"));
}

}  // namespace
}  // namespace octavo
