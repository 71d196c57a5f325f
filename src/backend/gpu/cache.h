#pragma once

#include "backend/gpu/context.h"
#include "backend/gpu/device_batch.h"
#include "backend/gpu/pool.h"

namespace octavo::gpu {

// The pages of one of a back end's two caches.
class Cache {
 public:
  Cache() = default;
  Cache(Queue& queue, const KvCacheShape& shape, DType dtype, int pages);

  const Pool& heads() const { return heads_; }
  std::span<const Memory> row_pieces() const { return rows_.pieces(0); }

  // Stores those columns of each row among its token's other values, from `cache_column` on.
  KeptRows keep(Queue& queue, const DeviceBatch& batch, const DeviceActivations& in,
                IndexRange columns, int cache_column) const;

 private:
  bool windowed_ = false;
  Pool heads_;
  Pool rows_;
};

}  // namespace octavo::gpu
