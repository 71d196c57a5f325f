#include "server/generation.h"

#include <algorithm>
#include <mutex>
#include <utility>

#include "base/printable.h"
#include "engine/engine.h"
#include "server/memory_costs.h"

namespace octavo {
namespace {

// Each choice holds its own.
constexpr size_t kMaxAllowedIdCopies = size_t{1} << 22;
// A whole reply wakes no thread for fewer, until there is something to send.
constexpr size_t kUpdatesWorthAWake = 256;

bool has_failed(const Update& update) {
  return update.finish_reason == FinishReason::kError ||
         update.finish_reason == FinishReason::kCancelled;
}

// One choice's updates, gathered into pieces.
class Choice {
 public:
  Choice(const Job& job, size_t index)
      : parser_(job.parser),
        include_reasoning_(job.include_reasoning),
        piece_{.choice = index, .usage = {job.prompts[job.prompt_of(index)].size()}} {}

  void append(Update update) {
    if (!update.prompt_logprobs.empty()) piece_.prompt_logprobs = std::move(update.prompt_logprobs);
    if (update.token) piece_.tokens.push_back(*update.token);
    if (update.logprobs) piece_.logprobs.push_back(std::move(*update.logprobs));
    piece_.usage.cached_tokens = update.cached_tokens;
    piece_.usage.completion_tokens = piece_.earlier_tokens + piece_.tokens.size();
    piece_.finish_reason = update.finish_reason;
    piece_.stop_reason = std::move(update.stop_reason);
    parse(update.text);
  }

  // What has come since the last one was taken.
  Piece take_piece() {
    if (!include_reasoning_) {
      std::erase_if(piece_.segments, [](const Segment& segment) {
        return segment.kind == Segment::Kind::kReasoning;
      });
    }
    piece_.calls += std::ranges::count_if(piece_.segments, &Segment::ends_call);
    piece_.begun_calls += std::ranges::count_if(piece_.segments, &Segment::starts_call);
    return std::exchange(piece_, {.choice = piece_.choice,
                                  .earlier_tokens = usage().completion_tokens,
                                  .calls = piece_.calls,
                                  .begun_calls = piece_.begun_calls,
                                  .usage = usage()});
  }

  const Usage& usage() const { return piece_.usage; }

 private:
  void parse(std::string_view text) {
    const bool was_reasoning = parser_.in_reasoning();
    parser_.push(text, piece_.segments);
    if (was_reasoning || parser_.in_reasoning()) {
      piece_.usage.reasoning_tokens = usage().completion_tokens;
    }
    if (piece_.finish_reason) parser_.finish(piece_.segments);
  }

  OutputParser parser_;
  bool include_reasoning_;
  Piece piece_;
};

// One job in flight. The engine's thread only puts updates in the inbox; `drain` does the rest.
class RunningJob : public std::enable_shared_from_this<RunningJob> {
 public:
  RunningJob(const Call& call, Job job, std::unique_ptr<ReplyFormat> format)
      : engine_(call.model.engine),
        job_(std::move(job)),
        format_(std::move(format)),
        exchange_(call.exchange),
        path_(call.request.path),
        memory_(exchange_->new_reservation()),
        kept_bytes_(job_bytes(job_, call.request.body.size()) + images_bytes(job_, engine_)),
        open_choices_(job_.choices()) {
    refuse_huge_reply();
    memory_.resize(kept_bytes_);
    for (size_t index = 0; index < job_.choices(); ++index) choices_.emplace_back(job_, index);
  }

  void start() {
    const auto self = shared_from_this();
    std::vector<Submission> submissions;
    submissions.reserve(job_.choices());
    for (size_t choice = 0; choice < job_.choices(); ++choice) {
      submissions.push_back(
          {make_request(job_.prompts, job_.options, choice),
           [self, choice](Update update) { self->receive(choice, std::move(update)); }});
    }
    ids_ = engine_.submit_all(std::move(submissions));
    if (job_.options.stream) {
      exchange_->start_stream(
          {{"content-type", "text/event-stream; charset=utf-8"}, {"cache-control", "no-cache"}},
          {.on_silence = [self] { self->post([](Inbox& inbox) { inbox.is_silent = true; }); },
           .on_stop = [self] { self->post([](Inbox& inbox) { inbox.must_stop = true; }); }});
    }
    exchange_->on_departure([self] { self->cancel(); });
    guarded(&RunningJob::drain);
  }

 private:
  struct Arrival {
    size_t choice;
    Update update;
  };

  struct Inbox {
    std::vector<Arrival> arrivals;
    bool has_failure = false;
    bool is_silent = false;
    bool must_stop = false;
  };

  void refuse_huge_reply() const {
    const size_t size_bytes = logprobs_writing_bytes(job_);
    if (job_.options.stream || size_bytes <= memory_.max_bytes()) return;
    throw ApiError(400, fmt::format("The logprobs of this reply could take {} of memory, but a "
                                    "request may have {}. Stream it, ask "
                                    "for fewer choices, tokens or logprobs, or start the server "
                                    "with more --request-memory-bytes.",
                                    format_bytes(size_bytes), format_bytes(memory_.max_bytes())));
  }

  void receive(size_t choice, Update update) {
    post([&](Inbox& inbox) {
      if (update.finish_reason) --open_choices_;
      inbox.has_failure = inbox.has_failure || has_failed(update);
      inbox.arrivals.push_back({choice, std::move(update)});
    });
  }

  template <class Change>
  void post(const Change& change) {
    {
      const std::lock_guard lock(mutex_);
      change(inbox_);
      if (!is_due() || std::exchange(draining_, true)) return;
    }
    drain_soon();
  }

  // Holding the mutex.
  bool is_due() const {
    return inbox_.arrivals.size() >= (job_.options.stream ? 1 : kUpdatesWorthAWake) ||
           open_choices_ == 0 || inbox_.has_failure || inbox_.is_silent || inbox_.must_stop;
  }

  void drain_soon() {
    const bool is_large = job_.options.stream && job_.options.request.prompt_logprobs;
    exchange_->defer(is_large ? Lane::kMedium : Lane::kNetwork,
                     [self = shared_from_this()] { self->guarded(&RunningJob::drain); });
  }

  void guarded(void (RunningJob::*work)()) {
    try {
      (this->*work)();
    } catch (const std::exception& error) {
      fail(to_api_error(error));
    }
  }

  // One inbox at a time, so that other connections get their turn. Once the reply has ended
  // `draining_` stays set, so nothing is written after it.
  void drain() {
    std::unique_lock lock(mutex_);
    Inbox inbox = std::exchange(inbox_, {});
    const bool is_last = open_choices_ == 0;
    lock.unlock();
    for (Arrival& arrival : inbox.arrivals) deliver(arrival);
    if (is_last) return finish();
    if (inbox.must_stop) throw ApiError(503, kStopping);
    if (inbox.is_silent) exchange_->send(format_->keep_alive_events());
    lock.lock();
    draining_ = is_due();
    if (!draining_) return;
    lock.unlock();
    drain_soon();
  }

  void deliver(Arrival& arrival) {
    if (has_failed(arrival.update)) throw error_of(arrival.update);
    const ReplyCost cost = cost_of(arrival.update);
    Choice& choice = choices_[arrival.choice];
    if (job_.options.stream) {
      // The engine keeps the token, and some formats repeat the text at the end.
      kept_bytes_ += 2 * (sizeof(TokenId) + arrival.update.text.size());
      memory_.resize(kept_bytes_ + cost.writing_bytes);
    } else {
      writing_bytes_ += cost.writing_bytes;
      memory_.resize(kept_bytes_ += cost.kept_bytes);
      // What could never be written is refused now, and not after the last token.
      if (kept_bytes_ + writing_bytes_ > memory_.max_bytes())
        memory_.resize(kept_bytes_ + writing_bytes_);
    }
    choice.append(std::move(arrival.update));
    if (!job_.options.stream) return;
    std::string events = format_->events(job_, choice.take_piece());
    if (!events.empty()) exchange_->send(std::move(events));
  }

  void finish() {
    if (job_.options.stream) return end_stream(format_->closing_events(job_, total_usage()));
    // The text is about a tenth of what it takes to write it.
    exchange_->defer(worker_lane(writing_bytes_ / 10),
                     [self = shared_from_this()] { self->guarded(&RunningJob::write_whole); });
  }

  void write_whole() {
    memory_.resize(kept_bytes_ + writing_bytes_);
    std::vector<Piece> pieces;
    pieces.reserve(choices_.size());
    for (Choice& choice : choices_) pieces.push_back(choice.take_piece());
    std::string json = format_->whole(job_, pieces, total_usage());
    // From here on the connection counts the reply.
    memory_.clear();
    exchange_->reply(json_reply(std::move(json)));
  }

  // A prompt counts once, as its first choice met it.
  Usage total_usage() const {
    Usage total;
    for (size_t index = 0; index < choices_.size(); ++index) {
      const Usage& own = choices_[index].usage();
      total.completion_tokens += own.completion_tokens;
      total.reasoning_tokens += own.reasoning_tokens;
      if (index % job_.options.n != 0) continue;
      total.prompt_tokens += own.prompt_tokens;
      total.cached_tokens += own.cached_tokens;
    }
    return total;
  }

  void fail(const ApiError& error) {
    cancel();
    if (job_.options.stream) return end_stream(format_->error_events(error));
    exchange_->reply(error_reply(error, path_));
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
  const std::string path_;
  // Complete before any other thread reads it.
  std::vector<RequestId> ids_;

  // These belong to the thread that set `draining_`.
  std::vector<Choice> choices_;
  Reservation memory_;
  size_t kept_bytes_;
  // Of a whole reply so far.
  size_t writing_bytes_ = 0;

  std::mutex mutex_;
  Inbox inbox_;
  size_t open_choices_;
  // At first for `start`.
  bool draining_ = true;
};

}  // namespace

std::string Piece::text(Segment::Kind kind) const {
  std::string joined;
  for (const Segment& segment : segments) {
    if (segment.kind == kind) joined += segment.text;
  }
  return joined;
}

void generate(const Call& call, Job job, std::unique_ptr<ReplyFormat> format) {
  const Engine& engine = call.model.engine;
  if (!engine.healthy()) throw ApiError(500, "The engine has stopped after a failure.");
  job.options.request.tenant = call.model.tenant;
  job.options.request.adapter = call.model.adapter;
  if (job.options.request.allowed_token_ids.size() * job.choices() > kMaxAllowedIdCopies) {
    call.body["allowed_token_ids"].fail(
        fmt::format("times the number of choices may be at most {}", kMaxAllowedIdCopies));
  }
  // First, so that a huge prompt is not copied for every choice.
  for (size_t choice = 0; choice < job.choices(); choice += job.options.n) {
    engine.validate(make_request(job.prompts, job.options, choice));
  }
  std::make_shared<RunningJob>(call, std::move(job), std::move(format))->start();
}

}  // namespace octavo
