#pragma once

#include <atomic>
#include <condition_variable>
#include <deque>
#include <functional>
#include <list>
#include <mutex>
#include <thread>

#include "base/turns.h"
#include "engine/generation.h"
#include "engine/vision.h"

namespace octavo {

// Requests wait here, on a thread of its own, until the tower has seen their images. That takes
// seconds, in which the steps of other requests go on.
class ImageQueue {
 public:
  // `pass_on` gets each request that is ready. With `remembers`, recent images are not seen again.
  ImageQueue(Vision& vision, Turns& turns, bool remembers, std::function<void(Arrival)> pass_on);
  ~ImageQueue() { stop(); }
  ImageQueue(const ImageQueue&) = delete;
  ImageQueue& operator=(const ImageQueue&) = delete;

  void add(Arrival arrival);
  void cancel(RequestId id);
  // Those that are left end as cancelled.
  void stop();

 private:
  using Values = std::shared_ptr<const std::vector<float>>;
  struct Seen {
    std::string key;
    // Null once it is too old. It is then found only while a request holds it.
    Values kept;
    std::weak_ptr<const std::vector<float>> values;
  };

  void run_loop();
  std::optional<Arrival> take_next();
  void serve(Arrival arrival);
  Values see(const Request& request, const Image& image);

  Vision& vision_;
  Turns& turns_;
  const size_t kept_bytes_;
  const std::function<void(Arrival)> pass_on_;
  // The most recent first.
  std::list<Seen> seen_;

  std::mutex mutex_;
  std::condition_variable changed_;
  std::deque<Arrival> waiting_;
  RequestId running_{};
  TenantId last_tenant_{};
  bool stopping_ = false;
  std::atomic<bool> gives_up_ = false;
  std::thread thread_;
};

}  // namespace octavo
