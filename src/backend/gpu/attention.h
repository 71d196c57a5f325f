#pragma once

#include "backend/gpu/context.h"
#include "backend/gpu/device_batch.h"
#include "backend/gpu/pool.h"
#include "ops/numerics.h"

namespace octavo::gpu {

struct DeviceAttention : AttentionWeights {
  DeviceAttention(const AttentionSpec& stated, const Numerics& numerics, Queue& queue);

  int cache_layer;
  // All but the pool and the rotary pairs, which are known when it runs.
  StoreHeadsArgs args{};
  Memory constants;
};

// Attention, with the KV cache.
class AttentionOp {
 public:
  AttentionOp(Context& context, DeviceBatch& batch) : context_(context), batch_(batch) {}

  void allocate(const KvCacheShape& shape, DType dtype, int pages);
  void run(const Batch& batch, const DeviceAttention& layer, const DeviceActivations& angles,
           const DeviceActivations& qkv, DeviceActivations& out);

 private:
  const Buffer* room_for_partials(const HeadShape& shape, const DeviceActivations& out);

  Context& context_;
  DeviceBatch& batch_;
  Pool pages_;
};

}  // namespace octavo::gpu
