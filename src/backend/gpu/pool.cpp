#include "backend/gpu/pool.h"

#include <algorithm>

#include "backend/gpu/sizes.h"
#include "base/printable.h"

namespace octavo::gpu {

Pool::Pool(Queue& queue, int layers, int items, uint64_t item_bytes, std::string_view items_name)
    : layers_(layers) {
  if (layers == 0) return;
  const DeviceInfo& device = queue.device().info();
  const int64_t most = item_bytes <= INT32_MAX ? max_pool_items(device, item_bytes) : 0;
  if (items > most) {
    throw_input_error(
        "A layer's {} {} of {} each do not fit in {} buffers of {} on {}. Lower "
        "--gpu-memory-utilization, --max-model-len or --max-num-seqs.",
        items, items_name, format_bytes(item_bytes), kPoolPieces,
        format_bytes(piece_limit_bytes(device)), device.name);
  }
  shape_ = {.items_per_piece = static_cast<int>(most / kPoolPieces),
            .item_bytes = static_cast<int>(item_bytes)};
  for (auto& pieces : layers_) {
    for (int piece = 0, left = items; left > 0; ++piece, left -= shape_.items_per_piece) {
      pieces[piece] = queue.allocate(item_bytes * std::min(left, shape_.items_per_piece));
    }
  }
}

}  // namespace octavo::gpu
