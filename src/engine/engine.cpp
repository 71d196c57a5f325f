#include "engine/engine.h"

#include <algorithm>
#include <condition_variable>
#include <map>
#include <mutex>
#include <random>
#include <thread>
#include <utility>

#include "base/failure.h"
#include "base/log.h"
#include "base/printable.h"
#include "base/turns.h"
#include "engine/image_queue.h"
#include "engine/step_runner.h"
#include "loader/model_text.h"
#include "loader/run_on_ranks.h"
#include "ranks/rank_group.h"

namespace octavo {
namespace {

// What other threads leave for the step loop.
struct Inbox {
  std::vector<Arrival> submitted;
  std::vector<RequestId> cancelled;
  bool stopping = false;

  bool empty() const { return submitted.empty() && cancelled.empty() && !stopping; }
};

// Unless the user sized the cache, old prefixes may not grow into all of it: on the CPU, pages that
// were never touched cost no memory.
CacheState make_cache_state(const EngineOptions& options, const ModelPlan& plan) {
  constexpr uint64_t kIdleBytes = uint64_t{1} << 30;
  const ModelReport& report = plan.report;
  const auto make_pool = [&](int pages, uint64_t token_bytes, int least_idle_tokens) {
    if (!options.enable_prefix_caching) return PagePool(pages, 0);
    if (options.kv_cache_memory_bytes || report.gpu || token_bytes == 0)
      return PagePool(pages, pages);
    const uint64_t idle_tokens =
        std::max<uint64_t>(kIdleBytes / token_bytes, least_idle_tokens + kPageTokens);
    return PagePool(pages, static_cast<int>(idle_tokens / kPageTokens));
  };
  CacheState cache = {
      make_pool(plan.cache_pages, report.kv_bytes_per_token - report.window_bytes_per_token,
                report.max_model_len),
      FreeList<SlotId>(plan.running_slots)};
  if (plan.window > 0) {
    // A chat keeps the windows before its first turn, its last two and its end.
    const int kept_tokens = std::min(plan.window, report.max_model_len / 4) * 4;
    cache.windows.emplace(plan.window,
                          make_pool(plan.window_pages, report.window_bytes_per_token, kept_tokens),
                          plan.spare_window_pages);
  }
  cache.long_after = report.architecture.long_after().value_or(INT_MAX);
  if (plan.snapshot_slots > 0) cache.snapshots.emplace(plan.running_slots, plan.snapshot_slots);
  return cache;
}

void log_loaded(const EngineOptions& options, const ModelPlan& plan) {
  const ModelReport& report = plan.report;
  log_info("Loaded {}: {} of {} weights, {} KV cache for {} tokens, {}{}", plan.source->name(),
           format_bytes(report.weight_bytes), name_of(report.weight_dtype),
           name_of(report.kv_cache_dtype),
           int64_t{report.kv_bytes_per_token > report.window_bytes_per_token ? plan.cache_pages
                                                                             : plan.window_pages} *
               kPageTokens,
           report.describe_processor(), on_each_rank(options));
  if (options.enforce_eager && !report.gpu) {
    log_info("--enforce-eager has no effect: only a GPU replays steps.");
  }
  if (report.resident_experts) {
    log_info("{} of each layer's experts stay in memory. The others are read when they are chosen.",
             *report.resident_experts);
    if (report.bytes_with_int4_experts > 0)
      log_info("To hold them all, try {}.", report.describe_int4_experts());
  }
}

}  // namespace

struct Engine::Parts {
  Parts(const EngineOptions& options, const ModelPlan& plan)
      : text(options, plan),
        limits{.max_model_len = plan.report.max_model_len,
               .vocab_size = plan.report.architecture.vocab_size,
               .eos_token_ids = text.eos_token_ids()},
        grammars(text.tokenizer(), limits.vocab_size),
        runner(options, plan, make_cache_state(options, plan)),
        max_open_requests(int64_t{options.max_num_seqs} + options.max_waiting_requests),
        rank_group(options.rank_group),
        hidden_size(plan.report.architecture.hidden_size),
        is_on_cpu(!plan.report.gpu),
        turns(options.turns),
        stats(runner.stats()) {
    log_loaded(options, plan);
    vision = Vision::find(options, plan, text.tokenizer());
    if (!vision) return;
    if (!turns) turns = std::make_shared<Turns>();
    images.emplace(*vision, *turns, options.enable_prefix_caching, [this](Arrival arrival) {
      post([&](Inbox& own) { own.submitted.push_back(std::move(arrival)); });
    });
  }

  Inbox wait_for_work() {
    std::unique_lock lock(mutex);
    stats = runner.stats();
    work_arrived.wait(lock, [&] { return !inbox.empty() || !runner.idle(); });
    stats.waiting_requests += static_cast<int>(inbox.submitted.size());
    return std::exchange(inbox, {});
  }

  void run_loop() {
    std::optional<Turn> turn;
    for (bool stopping = false; !stopping;) {
      if (runner.idle()) turn.reset();
      Inbox work = wait_for_work();
      if (turns && is_on_cpu && !turn) turn.emplace(*turns);
      stopping = work.stopping;
      if (healthy) {
        try {
          serve(work);
        } catch (const std::exception& error) {
          fail(message_of(error));
        }
      }
      if (!healthy) refuse(work);
    }
    runner.abort_all(FinishReason::kCancelled);
  }

  void serve(Inbox& work) {
    for (auto& [id, group, generation] : work.submitted) runner.add(id, group, generation);
    for (const RequestId id : work.cancelled) runner.cancel(id);
    if (!work.stopping && !runner.idle()) runner.step();
  }

  void fail(const std::string& reason) {
    log_error("The engine has stopped: {}", reason);
    std::function<void()> callback;
    {
      const std::lock_guard lock(mutex);
      failure = reason.empty() ? kStoppedMessage : reason;
      callback = on_failure;
    }
    healthy = false;
    // The other ranks may be waiting in the middle of that step.
    if (rank_group != nullptr) rank_group->alarm().raise(reason);
    runner.abort_all(FinishReason::kError, kStoppedMessage);
    if (callback) callback();
  }

  static void refuse(const Inbox& work) {
    for (const Arrival& arrival : work.submitted) {
      if (arrival.generation) arrival.generation->abort(FinishReason::kError, kStoppedMessage);
    }
  }

  UpdateHandler counting_the_end(TenantId tenant, UpdateHandler handler) {
    return [this, tenant, handler = std::move(handler)](Update update) {
      const bool is_last = update.finish_reason.has_value();
      handler(std::move(update));
      if (!is_last) return;
      const std::lock_guard lock(mutex);
      --open_requests[tenant];
    };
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
  const GrammarCompiler grammars;
  StepRunner runner;
  const int64_t max_open_requests;
  RankGroup* const rank_group;
  const int hidden_size;
  const bool is_on_cpu;
  std::shared_ptr<Turns> turns;
  std::unique_ptr<Vision> vision;
  // Only the engine's thread uses it.
  bool healthy = true;

  // Guards the members after it.
  std::mutex mutex;
  std::condition_variable work_arrived;
  Inbox inbox;
  EngineStats stats;
  uint64_t submitted_count = 0;
  // Each tenant has the whole length of the queue, so that none can fill it for the others.
  std::map<TenantId, int64_t> open_requests;
  std::string failure;
  std::function<void()> on_failure;
  std::shared_ptr<EngineObserver> observer;
  std::thread thread;
  std::optional<ImageQueue> images;
};

Engine::Engine(const EngineOptions& options)
    : parts_(std::make_unique<Parts>(options, plan_model(options))) {
  parts_->thread = std::thread(&Parts::run_loop, parts_.get());
}

Engine::~Engine() {
  if (parts_->images) parts_->images->stop();
  parts_->post([](Inbox& inbox) { inbox.stopping = true; });
  parts_->thread.join();
}

void Engine::validate(const Request& request) const { validate_request(request, parts_->limits); }

RequestId Engine::submit(Request request, UpdateHandler handler) {
  std::vector<Submission> one;
  one.push_back({std::move(request), std::move(handler)});
  return submit_all(std::move(one)).front();
}

std::vector<RequestId> Engine::submit_all(std::vector<Submission> submissions) {
  if (submissions.empty()) return {};
  const TenantId tenant = submissions.front().request.tenant;
  std::shared_ptr<EngineObserver> observer;
  {
    const std::lock_guard lock(parts_->mutex);
    observer = parts_->observer;
  }
  std::vector<std::unique_ptr<Generation>> generations;
  for (auto& [request, handler] : submissions) {
    OCTAVO_CHECK(request.tenant == tenant);
    validate(request);
    generations.push_back(std::make_unique<Generation>(
        std::move(request), parts_->counting_the_end(tenant, std::move(handler)), tokenizer(),
        parts_->limits, observer));
  }

  std::vector<RequestId> ids;
  std::vector<Arrival> with_images;
  parts_->post([&](Inbox& inbox) {
    int64_t& open = parts_->open_requests[tenant];
    check_queue_room(open, std::ssize(generations), parts_->max_open_requests);
    open += std::ssize(generations);
    for (auto& generation : generations) {
      ids.push_back(static_cast<RequestId>(++parts_->submitted_count));
      auto& list = generation->request().images.empty() ? inbox.submitted : with_images;
      list.push_back({ids.back(), ids.front(), std::move(generation)});
    }
  });
  for (Arrival& arrival : with_images) parts_->images.value().add(std::move(arrival));
  return ids;
}

std::shared_ptr<const Grammar> Engine::compile_grammar(const GrammarSpec& spec,
                                                       TenantId tenant) const {
  return parts_->grammars.compile(spec, static_cast<uint32_t>(tenant));
}

void Engine::set_observer(std::shared_ptr<EngineObserver> observer) {
  const std::lock_guard lock(parts_->mutex);
  parts_->observer = std::move(observer);
}

void Engine::cancel(RequestId id) {
  // In this order, so that a request on its way from the one to the other is found.
  if (parts_->images) parts_->images->cancel(id);
  parts_->post([&](Inbox& inbox) { inbox.cancelled.push_back(id); });
}

const ModelText& Engine::text() const { return parts_->text; }

const Tokenizer& Engine::tokenizer() const { return parts_->text.tokenizer(); }

const ChatTemplate& Engine::chat_template() const { return parts_->text.chat_template(); }

const GenerationConfig& Engine::generation_config() const {
  return parts_->text.generation_config();
}

const Vision* Engine::vision() const { return parts_->vision.get(); }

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

int Engine::hidden_size() const { return parts_->hidden_size; }

EngineStats Engine::stats() const {
  const std::lock_guard lock(parts_->mutex);
  return parts_->stats;
}

std::string Engine::failure() const {
  const std::lock_guard lock(parts_->mutex);
  return parts_->failure;
}

void Engine::on_failure(std::function<void()> callback) {
  const std::lock_guard lock(parts_->mutex);
  parts_->on_failure = std::move(callback);
}

}  // namespace octavo
