#pragma once

#include "backend/gpu/cache.h"
#include "ops/numerics.h"

namespace octavo::gpu {

struct DeviceAttention : AttentionWeights {
  DeviceAttention(const AttentionSpec& stated, const Numerics& numerics, Queue& queue);

  int cache_layer;
  bool stores;
  // All but the pool and the rotary pairs, which are known when it runs.
  StoreHeadsArgs args{};
  Memory constants;
  // Of a key choice, if its `heads` are not 0.
  ChoiceArgs choice{};
  Memory choice_constants;
};

class AttentionOp {
 public:
  AttentionOp(Context& context, DeviceBatch& batch) : context_(context), batch_(batch) {}

  void choose_keys(const Batch& batch, const DeviceAttention& layer, const Cache& cache,
                   const DeviceActivations& in);
  void run(const Batch& batch, const DeviceAttention& layer, const Cache& cache,
           const DeviceActivations& angles, const DeviceActivations& qkv, DeviceActivations& out);

 private:
  void store_heads(const DeviceAttention& layer, const Cache& cache,
                   const DeviceActivations& angles, const DeviceActivations& qkv, int rows,
                   const Buffer* queries);
  const Buffer* room_for_partials(const HeadShape& shape, const DeviceActivations& out);

  Context& context_;
  DeviceBatch& batch_;
  // The last key choice, with this many words for each row.
  Scratch choice_room_{context_.queue};
  const Buffer* choices_ = nullptr;
  int choice_words_ = 0;
};

}  // namespace octavo::gpu
