#include "engine/service.h"

#include <algorithm>

namespace octavo {

void check_queue_room(int64_t open, int64_t count, int64_t most) {
  // Large groups leave room for small ones.
  const int64_t spare = std::min(count - 1, most / 8);
  // A group that is larger than the queue would otherwise never get in.
  if (open == 0 || open + count + spare <= most) return;
  throw QueueFullError(fmt::format("The queue is full, with {} requests. Try again soon.", open));
}

}  // namespace octavo
