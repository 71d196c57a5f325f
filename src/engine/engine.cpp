#include "engine/engine.h"

#include <atomic>
#include <condition_variable>
#include <mutex>
#include <random>
#include <thread>
#include <utility>

#include "base/log.h"
#include "base/printable.h"
#include "engine/model_text.h"
#include "engine/step_runner.h"

namespace octavo {
namespace {

// What other threads leave for the step loop.
struct Inbox {
  std::vector<std::pair<RequestId, std::unique_ptr<Generation>>> submitted;
  std::vector<RequestId> cancelled;
  bool stopping = false;

  bool empty() const { return submitted.empty() && cancelled.empty() && !stopping; }
};

void log_loaded(const ModelPlan& plan) {
  const ModelReport& report = plan.report;
  log_info("Loaded {}: {} of {} weights, {} KV cache for {} tokens, {} on {} thread{}",
           plan.source->name(), format_bytes(report.weight_bytes), name_of(report.weight_dtype),
           name_of(report.kv_cache_dtype), int64_t{plan.cache_pages} * kPageTokens,
           report.instruction_set, report.threads, report.threads == 1 ? "" : "s");
}

}  // namespace

struct Engine::Parts {
  Parts(const EngineOptions& options, const ModelPlan& plan)
      : text(options, plan),
        limits{.max_model_len = plan.report.max_model_len,
               .vocab_size = plan.report.config.vocab_size,
               .eos_token_ids = text.eos_token_ids()},
        runner(load_model(options, plan), options.max_num_seqs),
        stats(runner.stats()) {
    log_loaded(plan);
  }

  Inbox wait_for_work() {
    std::unique_lock lock(mutex);
    stats = runner.stats();
    work_arrived.wait(lock, [&] { return !inbox.empty() || !runner.idle(); });
    return std::exchange(inbox, {});
  }

  void run_loop() {
    for (bool stopping = false; !stopping;) {
      Inbox work = wait_for_work();
      stopping = work.stopping;
      try {
        for (auto& [id, generation] : work.submitted) runner.add(id, std::move(generation));
        for (const RequestId id : work.cancelled) runner.cancel(id);
        if (healthy && !stopping && !runner.idle()) runner.step();
      } catch (const std::exception& error) {
        log_error("The engine has stopped: {}", error.what());
        healthy = false;
      }
      if (!healthy) runner.abort_all(FinishReason::kError, "The engine has stopped. Restart it.");
    }
    runner.abort_all(FinishReason::kCancelled);
  }

  template <class Change>
  void post(const Change& change) {
    {
      const std::lock_guard lock(mutex);
      change(inbox);
    }
    work_arrived.notify_one();
  }

  const ModelText text;
  const RequestLimits limits;
  StepRunner runner;
  std::atomic<bool> healthy = true;
  std::atomic<uint64_t> submitted_count = 0;

  // Guards the inbox and the stats.
  std::mutex mutex;
  std::condition_variable work_arrived;
  Inbox inbox;
  EngineStats stats;
  std::thread thread;
};

Engine::Engine(const EngineOptions& options)
    : parts_(std::make_unique<Parts>(options, plan_model(options))) {
  parts_->thread = std::thread(&Parts::run_loop, parts_.get());
}

Engine::~Engine() {
  parts_->post([](Inbox& inbox) { inbox.stopping = true; });
  parts_->thread.join();
}

void Engine::validate(const Request& request) const { validate_request(request, parts_->limits); }

RequestId Engine::submit(Request request, UpdateHandler handler) {
  validate(request);
  auto generation = std::make_unique<Generation>(std::move(request), std::move(handler),
                                                 tokenizer(), parts_->limits);
  const auto id = static_cast<RequestId>(++parts_->submitted_count);
  parts_->post([&](Inbox& inbox) { inbox.submitted.emplace_back(id, std::move(generation)); });
  return id;
}

void Engine::cancel(RequestId id) {
  parts_->post([&](Inbox& inbox) { inbox.cancelled.push_back(id); });
}

const Tokenizer& Engine::tokenizer() const { return parts_->text.tokenizer(); }

const ChatTemplate& Engine::chat_template() const { return parts_->text.chat_template(); }

const GenerationConfig& Engine::generation_config() const {
  return parts_->text.generation_config();
}

SamplingParams Engine::default_sampling() const {
  const GenerationConfig& config = generation_config();
  const SamplingParams neutral;
  std::random_device entropy;
  return {.temperature = config.temperature.value_or(neutral.temperature),
          .top_k = config.top_k.value_or(neutral.top_k),
          .top_p = config.top_p.value_or(neutral.top_p),
          .min_p = config.min_p.value_or(neutral.min_p),
          .repetition_penalty = config.repetition_penalty.value_or(neutral.repetition_penalty),
          .presence_penalty = config.presence_penalty.value_or(neutral.presence_penalty),
          .frequency_penalty = config.frequency_penalty.value_or(neutral.frequency_penalty),
          .seed = std::uniform_int_distribution<uint64_t>()(entropy)};
}

int Engine::max_model_len() const { return parts_->limits.max_model_len; }

int Engine::vocab_size() const { return parts_->limits.vocab_size; }

EngineStats Engine::stats() const {
  const std::lock_guard lock(parts_->mutex);
  return parts_->stats;
}

bool Engine::healthy() const { return parts_->healthy; }

}  // namespace octavo
