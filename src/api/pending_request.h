#pragma once

#include <memory>
#include <optional>
#include <stop_token>

#include "engine/engine.h"

namespace octavo {

// Brings one request's updates to the caller's thread. Destroying it cancels the request.
class PendingRequest {
 public:
  PendingRequest(Engine& engine, Request request);
  ~PendingRequest();
  PendingRequest(const PendingRequest&) = delete;
  PendingRequest& operator=(const PendingRequest&) = delete;

  // Waits for the next update, and gives nothing once `cancel` is set. Throws an InputError if the
  // request has failed.
  std::optional<Update> next(const std::stop_token& cancel);

 private:
  struct Queue;

  Engine& engine_;
  // Shared with the engine, whose last update may come after this is gone.
  std::shared_ptr<Queue> queue_;
  RequestId id_;
};

}  // namespace octavo
