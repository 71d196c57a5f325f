// The reply of /v1/responses and /v1/messages is a list of blocks, which a stream opens, fills and
// closes one at a time.
#pragma once

#include <span>
#include <string>

#include "base/json.h"
#include "server/generation.h"

namespace octavo {

class BlockFormat : public ReplyFormat {
 public:
  std::string whole(const Job& job, std::span<const Piece> choices, Usage usage) final;
  std::string events(const Job& job, const Piece& piece) final;

 protected:
  // These send events, and build the reply that `reply` gives.
  virtual void start(const Usage& usage) = 0;
  // With the first text of the block.
  virtual void open_block(const Segment& segment) = 0;
  virtual void extend_block(const Segment& segment) = 0;
  // With all of its text. `was_cut` is for a limit on tokens. A call may also be left unfinished.
  virtual void close_block(const Segment& block, bool was_cut) = 0;
  virtual void finish(const Piece& last) = 0;
  virtual const Json& reply() const = 0;

  // The event's `type` is its name.
  void send(const Json& event);
  std::string take_events();

 private:
  void end_open_block(bool was_cut);

  std::optional<Segment> open_block_;
  std::string events_;
};

}  // namespace octavo
