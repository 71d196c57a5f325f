#include "embed/encoder_engine.h"

#include <condition_variable>
#include <map>
#include <mutex>
#include <thread>

#include "base/failure.h"
#include "base/log.h"
#include "base/printable.h"
#include "base/turns.h"
#include "embed/fair_queue.h"
#include "engine/engine_observer.h"
#include "loader/encoders.h"

namespace octavo {
namespace {

class EncoderEngine final : public Service {
 public:
  EncoderEngine(const EngineOptions& options, const EmbedderPlan& plan, Bert bert)
      : pooling_(plan.pooling),
        scores_(plan.scores()),
        width_(bert.encoder.width),
        max_tokens_(plan.max_tokens),
        step_tokens_(options.max_num_batched_tokens),
        step_texts_(options.max_num_seqs),
        max_open_requests_(int64_t{options.max_num_seqs} + options.max_waiting_requests),
        turns_(options.turns),
        embeddings_(std::move(bert.embeddings)),
        encoder_(make_encoder(bert.encoder, plan.encoder->numerics, plan.encoder->threads)),
        thread_(&EncoderEngine::run_loop, this) {}

  ~EncoderEngine() override {
    {
      const std::lock_guard lock(mutex_);
      stopping_ = true;
    }
    work_arrived_.notify_one();
    thread_.join();
  }

  std::vector<RequestId> submit_all(std::vector<Submission> submissions) override {
    if (submissions.empty()) return {};
    const TenantId tenant = submissions.front().request.tenant;
    const auto now = Clock::now();
    std::vector<RequestId> ids;
    const std::lock_guard lock(mutex_);
    check_queue_room(open_requests_[tenant], std::ssize(submissions), max_open_requests_);
    open_requests_[tenant] += std::ssize(submissions);
    for (Submission& submission : submissions) {
      ids.push_back(static_cast<RequestId>(++submitted_count_));
      waiting_.emplace(ids.back(), Text{std::move(submission), now, observer_});
    }
    queue_.add(tenant, {ids.begin(), ids.end()});
    work_arrived_.notify_one();
    return ids;
  }

  void cancel(RequestId id) override {
    const std::lock_guard lock(mutex_);
    if (const auto text = waiting_.find(id); text != waiting_.end())
      text->second.is_cancelled = true;
  }

  void set_observer(std::shared_ptr<EngineObserver> observer) override {
    const std::lock_guard lock(mutex_);
    observer_ = std::move(observer);
  }

  int max_model_len() const override { return max_tokens_; }

  EngineStats stats() const override {
    const std::lock_guard lock(mutex_);
    return {.running_requests = running_count_,
            .waiting_requests = static_cast<int>(waiting_.size())};
  }

  std::string failure() const override {
    const std::lock_guard lock(mutex_);
    return failure_;
  }

  void on_failure(std::function<void()> callback) override {
    const std::lock_guard lock(mutex_);
    on_failure_ = std::move(callback);
  }

 private:
  using Clock = std::chrono::steady_clock;

  struct Text : Submission {
    Clock::time_point submitted;
    std::shared_ptr<EngineObserver> observer;
    bool is_cancelled = false;
  };

  void run_loop() {
    std::optional<Turn> turn;
    std::unique_lock lock(mutex_);
    while (!stopping_ || !queue_.empty()) {
      running_count_ = 0;
      if (queue_.empty()) {
        turn.reset();
        work_arrived_.wait(lock, [&] { return stopping_ || !queue_.empty(); });
        continue;
      }
      std::vector<Text> texts = take_step();
      lock.unlock();
      if (turns_ && !turn) turn.emplace(*turns_);
      run_step(texts);
      lock.lock();
    }
  }

  // Holding the mutex.
  std::vector<Text> take_step() {
    std::vector<Text> texts;
    size_t tokens = 0;
    for (; !queue_.empty() && texts.size() < step_texts_; queue_.pop()) {
      const auto next = waiting_.find(queue_.next());
      Text& text = next->second;
      text.is_cancelled = text.is_cancelled || stopping_;
      tokens += text.is_cancelled ? 0 : text.request.prompt.size();
      if (tokens > step_tokens_ && !texts.empty()) break;
      --open_requests_[text.request.tenant];
      texts.push_back(std::move(text));
      waiting_.erase(next);
    }
    running_count_ = static_cast<int>(texts.size());
    return texts;
  }

  void run_step(std::vector<Text>& texts) {
    const auto start = Clock::now();
    std::erase_if(texts, [&](const Text& text) {
      if (text.is_cancelled) finish(text, start, {.finish_reason = FinishReason::kCancelled});
      return text.is_cancelled;
    });
    if (texts.empty()) return;
    std::vector<std::vector<float>> results;
    const bool was_healthy = healthy();
    const std::string fault = was_healthy ? failure_of([&] { results = compute(texts); }) : "";
    const std::function<void()> callback = fault.empty() ? nullptr : record_failure(fault);
    for (size_t i = 0; i < texts.size(); ++i) {
      finish(texts[i], start,
             results.empty()
                 ? Update{.finish_reason = FinishReason::kError, .error = kStoppedMessage}
                 : Update{.vector = std::move(results[i]), .finish_reason = FinishReason::kStop});
    }
    if (callback) callback();
  }

  std::function<void()> record_failure(const std::string& reason) {
    log_error("The encoder has stopped: {}", reason);
    const std::lock_guard lock(mutex_);
    failure_ = reason;
    return on_failure_;
  }

  std::vector<std::vector<float>> compute(std::span<const Text> texts) {
    std::vector<int> lengths;
    size_t values = 0;
    for (const Text& text : texts) {
      const Request& request = text.request;
      const size_t size = lengths.emplace_back(request.prompt.size()) * width_;
      rows_.resize(std::max(rows_.size(), values + size));
      embeddings_.fill(request.prompt, request.second_text_at, {&rows_[values], size});
      values += size;
    }
    std::span<float> rows(rows_.data(), values);
    encoder_->encode({lengths, rows});
    std::vector<std::vector<float>> results;
    for (const int length : lengths) {
      std::vector<float> pooled = pooling_.pool(rows.first(length * width_), width_);
      results.push_back(scores_ ? encoder_->apply_head(pooled) : std::move(pooled));
      rows = rows.subspan(length * width_);
    }
    return results;
  }

  static void finish(const Text& text, Clock::time_point start, Update update) {
    const RequestRecord record = {.submitted = text.submitted,
                                  .first_scheduled = start,
                                  .prompt_tokens = static_cast<int>(text.request.prompt.size())};
    if (text.observer) text.observer->on_finish(record, update.finish_reason.value());
    text.handler(std::move(update));
  }

  const Pooling pooling_;
  const bool scores_;
  const size_t width_;
  const int max_tokens_;
  const size_t step_tokens_;
  const size_t step_texts_;
  const int64_t max_open_requests_;
  const std::shared_ptr<Turns> turns_;
  const BertEmbeddings embeddings_;
  const std::unique_ptr<Encoder> encoder_;
  std::vector<float> rows_;

  // Guards the members after it.
  mutable std::mutex mutex_;
  std::condition_variable work_arrived_;
  std::map<RequestId, Text> waiting_;
  FairQueue queue_;
  std::map<TenantId, int64_t> open_requests_;
  uint64_t submitted_count_ = 0;
  int running_count_ = 0;
  bool stopping_ = false;
  std::string failure_;
  std::function<void()> on_failure_;
  std::shared_ptr<EngineObserver> observer_;
  std::thread thread_;
};

}  // namespace

std::unique_ptr<Service> start_encoder(const EngineOptions& options, const EmbedderPlan& plan) {
  const EncoderPlan& encoder = plan.encoder.value();
  log_info("Loading {}.", plan.source->name());
  auto engine =
      std::make_unique<EncoderEngine>(options, plan, open_bert(plan, options.load_format));
  log_info("Loaded {}: {} of {} weights, for texts of up to {} tokens. Encoders run on the CPU.",
           plan.source->name(), format_bytes(encoder.weight_bytes), name_of(encoder.weight_dtype),
           plan.max_tokens);
  return engine;
}

}  // namespace octavo
