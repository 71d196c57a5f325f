#include "server/generation.h"

#include <mutex>
#include <utility>

#include "engine/engine.h"

namespace octavo {
namespace {

bool has_failed(const Update& update) {
  return update.finish_reason == FinishReason::kError ||
         update.finish_reason == FinishReason::kCancelled;
}

ApiError error_of(const Update& update) {
  if (update.finish_reason == FinishReason::kError) return {500, update.error};
  return {503, "The server is stopping."};
}

void append(Piece& piece, Update update) {
  if (!update.prompt_logprobs.empty()) piece.prompt_logprobs = std::move(update.prompt_logprobs);
  if (update.token) piece.tokens.push_back(*update.token);
  if (update.logprobs) piece.logprobs.push_back(std::move(*update.logprobs));
  piece.text += update.text;
  piece.finish_reason = update.finish_reason;
  piece.stop_reason = std::move(update.stop_reason);
}

// One job in flight. The engine's thread only puts updates in the inbox; `drain` does the rest.
class RunningJob : public std::enable_shared_from_this<RunningJob> {
 public:
  RunningJob(Engine& engine, Job job, std::unique_ptr<ReplyFormat> format,
             std::shared_ptr<Exchange> exchange)
      : engine_(engine),
        job_(std::move(job)),
        format_(std::move(format)),
        exchange_(std::move(exchange)),
        pieces_(job_.choices()),
        open_choices_(job_.choices()) {
    for (size_t choice = 0; choice < pieces_.size(); ++choice) pieces_[choice].choice = choice;
    for (const auto& prompt : job_.prompts) usage_.prompt_tokens += prompt.size();
  }

  void start() {
    const auto self = shared_from_this();
    if (job_.options.stream) {
      exchange_->start_stream(
          {{"content-type", "text/event-stream; charset=utf-8"}, {"cache-control", "no-cache"}});
    }
    try {
      for (size_t choice = 0; choice < job_.choices(); ++choice) {
        ids_.push_back(engine_.submit(
            make_request(job_.prompts, job_.options, choice),
            [self, choice](Update update) { self->receive(choice, std::move(update)); }));
      }
    } catch (const std::exception& error) {
      return fail(to_api_error(error));
    }
    exchange_->on_departure([self] { self->cancel(); });
    drain();
  }

 private:
  struct Arrival {
    size_t choice;
    Update update;
  };

  void receive(size_t choice, Update update) {
    {
      const std::lock_guard lock(mutex_);
      if (update.finish_reason) --open_choices_;
      // A whole reply wakes no thread until there is something to send.
      due_ = due_ || job_.options.stream || open_choices_ == 0 || has_failed(update);
      inbox_.push_back({choice, std::move(update)});
      if (!due_ || std::exchange(draining_, true)) return;
    }
    const bool is_small = job_.options.stream && !job_.options.request.prompt_logprobs;
    exchange_->defer(is_small ? Lane::kNetwork : Lane::kWorker,
                     [self = shared_from_this()] { self->drain(); });
  }

  // Once the reply has ended `draining_` stays set, so nothing is written after it.
  void drain() {
    try {
      std::unique_lock lock(mutex_);
      while (std::exchange(due_, false)) {
        std::vector<Arrival> arrivals = std::exchange(inbox_, {});
        const bool is_last = open_choices_ == 0;
        lock.unlock();
        for (Arrival& arrival : arrivals) deliver(arrival);
        if (is_last) return finish();
        lock.lock();
      }
      draining_ = false;
    } catch (const std::exception& error) {
      fail(to_api_error(error));
    }
  }

  void deliver(Arrival& arrival) {
    if (has_failed(arrival.update)) throw error_of(arrival.update);
    if (arrival.update.token) ++usage_.completion_tokens;
    Piece& piece = pieces_[arrival.choice];
    append(piece, std::move(arrival.update));
    if (!job_.options.stream) return;
    exchange_->send(format_->events(job_, piece));
    piece = {.choice = piece.choice, .earlier_tokens = piece.earlier_tokens + piece.tokens.size()};
  }

  void finish() {
    if (job_.options.stream) return end_stream(format_->closing_events(job_, usage_));
    exchange_->reply(json_reply(format_->whole(job_, pieces_, usage_)));
  }

  void fail(const ApiError& error) {
    cancel();
    if (job_.options.stream) return end_stream(format_->error_events(error));
    exchange_->reply(error_reply(error));
  }

  void end_stream(std::string last_events) {
    exchange_->send(std::move(last_events));
    exchange_->end_stream();
  }

  void cancel() {
    for (const RequestId id : ids_) engine_.cancel(id);
  }

  Engine& engine_;
  const Job job_;
  const std::unique_ptr<ReplyFormat> format_;
  const std::shared_ptr<Exchange> exchange_;
  // Complete before any other thread reads it.
  std::vector<RequestId> ids_;

  // These belong to the thread that set `draining_`.
  std::vector<Piece> pieces_;
  Usage usage_;

  std::mutex mutex_;
  std::vector<Arrival> inbox_;
  size_t open_choices_;
  bool due_ = false;
  // At first for `start`.
  bool draining_ = true;
};

}  // namespace

void generate(Engine& engine, Job job, std::unique_ptr<ReplyFormat> format,
              std::shared_ptr<Exchange> exchange) {
  if (!engine.healthy()) throw ApiError(500, "The engine has failed. Restart the server.");
  for (size_t choice = 0; choice < job.choices(); choice += job.options.n) {
    engine.validate(make_request(job.prompts, job.options, choice));
  }
  std::make_shared<RunningJob>(engine, std::move(job), std::move(format), std::move(exchange))
      ->start();
}

}  // namespace octavo
