#include "engine/image_queue.h"

#include <algorithm>

#include "base/failure.h"
#include "base/work_watch.h"

namespace octavo {

ImageQueue::ImageQueue(Vision& vision, Turns& turns, bool remembers,
                       std::function<void(Arrival)> pass_on)
    : vision_(vision),
      turns_(turns),
      kept_bytes_(remembers ? size_t{256} << 20 : 0),
      pass_on_(std::move(pass_on)),
      thread_(&ImageQueue::run_loop, this) {}

void ImageQueue::add(Arrival arrival) {
  const std::lock_guard lock(mutex_);
  waiting_.push_back(std::move(arrival));
  changed_.notify_one();
}

void ImageQueue::cancel(RequestId id) {
  std::unique_lock lock(mutex_);
  if (id == running_) gives_up_ = true;
  const auto found = std::ranges::find(waiting_, id, &Arrival::id);
  if (found == waiting_.end()) return;
  const std::unique_ptr<Generation> generation = std::move(found->generation);
  waiting_.erase(found);
  lock.unlock();
  generation->abort(FinishReason::kCancelled);
}

void ImageQueue::stop() {
  {
    const std::lock_guard lock(mutex_);
    gives_up_ = stopping_ = true;
    changed_.notify_one();
  }
  if (thread_.joinable()) thread_.join();
}

void ImageQueue::run_loop() {
  const WorkWatch watch([&](size_t /*scratch_bytes*/) {
    if (gives_up_) throw std::exception();
  });
  while (std::optional<Arrival> arrival = take_next()) serve(*std::move(arrival));
}

// One tenant's many do not keep another waiting.
std::optional<Arrival> ImageQueue::take_next() {
  std::unique_lock lock(mutex_);
  changed_.wait(lock, [&] { return stopping_ || !waiting_.empty(); });
  if (waiting_.empty()) return std::nullopt;
  auto next = std::ranges::find_if(waiting_, [&](const Arrival& each) {
    return each.generation->request().tenant != last_tenant_;
  });
  if (next == waiting_.end()) next = waiting_.begin();
  Arrival arrival = std::move(*next);
  waiting_.erase(next);
  running_ = arrival.id;
  last_tenant_ = arrival.generation->request().tenant;
  gives_up_ = stopping_;
  return arrival;
}

void ImageQueue::serve(Arrival arrival) {
  Generation& generation = *arrival.generation;
  const std::string failure = failure_of([&] {
    for (PromptImage& placed : generation.images())
      placed.values = see(generation.request(), *placed.image);
  });
  std::unique_lock lock(mutex_);
  if (failure.empty() && !gives_up_) return pass_on_(std::move(arrival));
  lock.unlock();
  gives_up_ ? generation.abort(FinishReason::kCancelled)
            : generation.abort(FinishReason::kError, failure);
}

// As in the prefix cache, nobody may learn from the time what another has sent.
ImageQueue::Values ImageQueue::see(const Request& request, const Image& image) {
  const std::string key = fmt::format("{}:{}:{}", static_cast<uint32_t>(request.tenant),
                                      image.digest, request.cache_salt);
  const auto found = std::ranges::find(seen_, key, &Seen::key);
  Values values = found != seen_.end() ? found->values.lock() : nullptr;
  if (found != seen_.end()) seen_.erase(found);
  if (!values) {
    check_in();
    const Turn turn(turns_);
    values = std::make_shared<const std::vector<float>>(vision_.see(image));
  }
  seen_.push_front({key, values, values});
  size_t bytes = 0;
  for (Seen& each : seen_) {
    bytes += each.kept ? sizeof(float) * each.kept->size() : 0;
    if (bytes > kept_bytes_) each.kept.reset();
  }
  seen_.remove_if([](const Seen& each) { return each.values.expired(); });
  return values;
}

}  // namespace octavo
