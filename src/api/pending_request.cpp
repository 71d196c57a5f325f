#include "api/pending_request.h"

#include <condition_variable>
#include <deque>
#include <mutex>
#include <utility>

namespace octavo {

struct PendingRequest::Queue {
  std::mutex mutex;
  std::condition_variable_any arrived;
  std::deque<Update> updates;
};

PendingRequest::PendingRequest(Engine& engine, Request request)
    : engine_(engine),
      queue_(std::make_shared<Queue>()),
      id_(engine.submit(std::move(request), [queue = queue_](Update update) {
        const std::lock_guard lock(queue->mutex);
        queue->updates.push_back(std::move(update));
        queue->arrived.notify_one();
      })) {}

PendingRequest::~PendingRequest() { engine_.cancel(id_); }

std::optional<Update> PendingRequest::next(const std::stop_token& cancel) {
  std::unique_lock lock(queue_->mutex);
  queue_->arrived.wait(lock, cancel, [&] { return !queue_->updates.empty(); });
  if (cancel.stop_requested()) return std::nullopt;
  Update update = std::move(queue_->updates.front());
  queue_->updates.pop_front();
  if (update.finish_reason == FinishReason::kError) throw InputError(update.error);
  return update;
}

}  // namespace octavo
