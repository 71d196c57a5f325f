#pragma once

#include "backend/gpu/context.h"
#include "backend/gpu/device_batch.h"
#include "backend/gpu/pool.h"

namespace octavo::gpu {

struct DeviceDeltaNet : DeltaNetWeights {
  DeviceDeltaNet(const DeltaNetSpec& spec, Queue& queue);

  int state_layer;
  DeltaNetShape shape;
  float epsilon;
  Activation output_gate;
  Memory constants;
};

// The gated delta net, with the pool of recurrent state.
class DeltaNetOp {
 public:
  DeltaNetOp(Context& context, DeviceBatch& batch) : context_(context), batch_(batch) {}

  void allocate(const StateShape& shape, int slots);
  void run(const Batch& batch, const DeviceDeltaNet& layer, const DeviceActivations& qkvz,
           const DeviceActivations& gates, DeviceActivations& out);

 private:
  Context& context_;
  DeviceBatch& batch_;
  Pool slots_;
  int max_drafts_ = 0;
};

}  // namespace octavo::gpu
