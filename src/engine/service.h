#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "engine/request.h"

namespace octavo {

class EngineObserver;

enum class RequestId : uint64_t {};

// Runs on one of the engine's threads, so it must be quick and must not throw. It may call
// submit and cancel.
using UpdateHandler = std::function<void(Update)>;

struct Submission {
  Request request;
  UpdateHandler handler;
};

struct EngineStats {
  uint64_t steps = 0;
  // Steps that held more than one request.
  uint64_t shared_steps = 0;
  // Those whose forward pass was queued before the host had its tokens.
  uint64_t steps_run_ahead = 0;
  uint64_t preemptions = 0;
  // Prompt tokens that were looked for in the prefix cache, and found there.
  uint64_t prefix_cache_queries = 0;
  uint64_t prefix_cache_hits = 0;
  // How often a request had drafts checked, how many tokens those were, and how many were right.
  uint64_t drafts = 0;
  uint64_t draft_tokens = 0;
  uint64_t accepted_tokens = 0;
  int running_requests = 0;
  int waiting_requests = 0;
  // Held by running requests.
  int used_pages = 0;
  // Held only by the prefix cache, which gives them up when they are needed.
  int evictable_pages = 0;
  int total_pages = 0;
};

// A loaded model that works through requests. Every method may be called from any thread. When it
// is destroyed, open requests end as cancelled.
class Service {
 public:
  Service() = default;
  virtual ~Service() = default;
  Service(const Service&) = delete;
  Service& operator=(const Service&) = delete;

  // Queues all of them, or throws a RequestError or a QueueFullError. They are one tenant's, and
  // together get one share. Each handler gets every update, up to one with a finish reason.
  virtual std::vector<RequestId> submit_all(std::vector<Submission> submissions) = 0;
  // Takes effect before the next step. Does nothing if the request has ended.
  virtual void cancel(RequestId id) = 0;
  // Applies to the requests that are submitted afterwards.
  virtual void set_observer(std::shared_ptr<EngineObserver> observer) = 0;

  virtual int max_model_len() const = 0;
  virtual EngineStats stats() const = 0;
  // Once a step has failed, the reason. Every request then ends with an error.
  virtual std::string failure() const = 0;
  bool healthy() const { return failure().empty(); }
  // Before the first request. The callback runs once, on the engine's thread, when a step has
  // failed and the open requests have been told.
  virtual void on_failure(std::function<void()> callback) = 0;
};

inline constexpr const char* kStoppedMessage =
    "The engine has stopped after a failure. The log says why.";

// Throws a QueueFullError if a tenant with `open` requests may not add `count`.
void check_queue_room(int64_t open, int64_t count, int64_t most);

}  // namespace octavo
