#include "server/pooling/pooling_job.h"

#include <algorithm>
#include <cmath>

#include "server/error_reply.h"
#include "server/generation_options.h"

namespace octavo {
namespace {

constexpr std::string_view kPoolingFields[] = {"model",           "request_id",
                                               "cache_salt",      "truncate_prompt_tokens",
                                               "truncation_side", "use_activation"};

// Only the engine's thread fills it in, and a worker reads it once that is done.
class RunningPooling : public std::enable_shared_from_this<RunningPooling> {
 public:
  RunningPooling(const Asked& asked, const Embedder& embedder, PoolingJob& job)
      : exchange_(asked.exchange),
        write_(std::move(job.write)),
        memory_(exchange_->new_reservation()),
        vectors_(job.requests.size()),
        open_(job.requests.size()) {
    // A number is kept, and then written in up to 16 characters of a text that doubles.
    constexpr size_t kValueBytes = 36;
    constexpr size_t kTextBytes = 2048;
    for (const Request& request : job.requests) tokens_ += request.prompt.size();
    values_ = open_ * (embedder.scores() ? 1 : embedder.width());
    memory_.resize(4 * asked.request.body.size() + open_ * kTextBytes + values_ * kValueBytes +
                   3 * sizeof(TokenId) * tokens_);
  }

  void receive(size_t index, Update update) {
    if (update.finish_reason != FinishReason::kStop && !error_) error_ = error_of(update);
    vectors_[index] = std::move(update.vector);
    if (--open_ > 0) return;
    exchange_->defer(worker_lane(values_ * sizeof(float)),
                     [self = shared_from_this()] { self->reply(); });
  }

 private:
  void reply() {
    const auto is_finite = [](const std::vector<float>& vector) {
      return std::ranges::all_of(vector, [](float value) { return std::isfinite(value); });
    };
    if (!error_ && !std::ranges::all_of(vectors_, is_finite))
      error_.emplace(500,
                     "The model gave numbers that are not finite. Its weights may be damaged.");
    HttpReply reply = error_ ? error_reply(*error_) : json_reply(write_(vectors_, tokens_));
    // From here on the connection counts the reply.
    memory_.clear();
    exchange_->reply(std::move(reply));
  }

  const std::shared_ptr<Exchange> exchange_;
  const decltype(PoolingJob::write) write_;
  Reservation memory_;
  std::vector<std::vector<float>> vectors_;
  size_t open_;
  size_t tokens_ = 0;
  size_t values_ = 0;
  std::optional<ApiError> error_;
};

}  // namespace

FieldNames pooling_fields() { return kPoolingFields; }

Truncation read_pooling_truncation(const JsonField& body, const EmbedderText& text) {
  const std::optional<int> kept = read_kept_tokens(body, text.max_tokens());
  return {kept == -1 ? text.max_tokens() : kept, !read_cuts_end(body).value_or(!text.keeps_end())};
}

void run_pooling(const Asked& asked, const Embedder& embedder, PoolingJob job) {
  Service& service = embedder.service();
  if (!service.healthy()) throw ApiError(500, kStoppedMessage);
  const std::string salt = read_cache_salt(asked.body);
  const auto running = std::make_shared<RunningPooling>(asked, embedder, job);
  std::vector<Submission> submissions;
  for (Request& request : job.requests) {
    request.tenant = asked.request.tenant;
    request.cache_salt = salt;
    submissions.push_back(
        {std::move(request), [running, index = submissions.size()](Update update) {
           running->receive(index, std::move(update));
         }});
  }
  asked.exchange->on_departure([&service, ids = service.submit_all(std::move(submissions))] {
    for (const RequestId id : ids) service.cancel(id);
  });
}

}  // namespace octavo
