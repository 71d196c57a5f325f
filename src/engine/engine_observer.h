#pragma once

#include <chrono>
#include <optional>

#include "engine/request.h"

namespace octavo {

// The course of one request. Times that it never reached are empty.
struct RequestRecord {
  using Time = std::chrono::steady_clock::time_point;

  Time submitted;
  std::optional<Time> first_scheduled;
  std::optional<Time> first_token;
  std::optional<Time> last_token;
  int prompt_tokens = 0;
  int cached_tokens = 0;
  int output_tokens = 0;
};

// For metrics. It is called on the engine's thread, before the request's own handler.
class EngineObserver {
 public:
  virtual ~EngineObserver() = default;

  // The record includes this token. `gap` is the time since the one before, or for the first since
  // the request was submitted.
  virtual void on_token(const RequestRecord& record, std::chrono::duration<double> gap) = 0;
  virtual void on_finish(const RequestRecord& record, FinishReason reason) = 0;
};

}  // namespace octavo
