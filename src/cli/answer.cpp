#include "cli/answer.h"

#include <chrono>
#include <condition_variable>
#include <deque>
#include <memory>
#include <mutex>

#include "cli/terminal.h"
#include "cli/word_wrap.h"
#include "engine/engine.h"

namespace octavo {
namespace {

using Clock = std::chrono::steady_clock;

// A signal handler cannot notify a condition variable, so the wait looks up this often.
constexpr std::chrono::milliseconds kInterruptDelay{50};

// Stamped on arrival, so that a slow reader of stdout does not show in the speed.
struct TimedUpdate {
  Update update;
  Clock::time_point time;
};

class Mailbox {
 public:
  void put(Update update) {
    const std::lock_guard lock(mutex_);
    updates_.push_back({std::move(update), Clock::now()});
    arrived_.notify_one();
  }

  std::optional<TimedUpdate> take_within(std::chrono::milliseconds time) {
    std::unique_lock lock(mutex_);
    if (!arrived_.wait_for(lock, time, [&] { return !updates_.empty(); })) return std::nullopt;
    TimedUpdate first = std::move(updates_.front());
    updates_.pop_front();
    return first;
  }

 private:
  std::mutex mutex_;
  std::condition_variable arrived_;
  std::deque<TimedUpdate> updates_;
};

std::string speed(size_t tokens, std::chrono::duration<double> time) {
  return fmt::format(", {:.1f} tokens/s", static_cast<double>(tokens) / time.count());
}

const char* ending(FinishReason reason) {
  if (reason == FinishReason::kLength) return "; cut at the length limit";
  return reason == FinishReason::kCancelled ? "; interrupted" : "";
}

}  // namespace

void SpeedMeter::count(const Update& update, Time arrival) {
  if (!update.token) return;
  if (++answer_tokens_ == 1) {
    first_token_ = arrival;
    cached_tokens_ = update.cached_tokens;
  }
  last_token_ = arrival;
}

// The first token comes out of the prompt's last step, so it is not part of the answer's speed.
std::string SpeedMeter::line() const {
  std::string text = fmt::format("prompt: {} tokens", prompt_tokens_);
  if (cached_tokens_ > 0) text += fmt::format(" ({} cached)", cached_tokens_);
  if (answer_tokens_ > 0) text += speed(prompt_tokens_ - cached_tokens_, first_token_ - start_);
  text += fmt::format("; answer: {} token{}", answer_tokens_, answer_tokens_ == 1 ? "" : "s");
  if (answer_tokens_ > 1) text += speed(answer_tokens_ - 1, last_token_ - first_token_);
  return text;
}

std::string print_answer(Engine& engine, Request request, const std::atomic<bool>& interrupted) {
  // Shared, since the engine outlives this call if printing fails.
  const auto mailbox = std::make_shared<Mailbox>();
  SpeedMeter meter(request.prompt.size(), Clock::now());
  const RequestId id = engine.submit(std::move(request),
                                     [mailbox](Update update) { mailbox->put(std::move(update)); });
  WordWrap wrap(terminal_columns());
  std::string answer;
  Update update;
  while (!update.finish_reason) {
    if (interrupted) engine.cancel(id);
    std::optional<TimedUpdate> next = mailbox->take_within(kInterruptDelay);
    if (!next) continue;
    update = std::move(next->update);
    meter.count(update, next->time);
    print_untrusted(wrap.push(update.text));
    answer += update.text;
  }
  print_untrusted(wrap.finish());
  if (!answer.ends_with('\n')) print("\n");
  if (update.finish_reason == FinishReason::kError) throw InputError(update.error);
  print_note(meter.line() + ending(*update.finish_reason));
  return answer;
}

}  // namespace octavo
