#pragma once

#include <vector>

#include "backend/gpu/linear.h"

namespace octavo::gpu {

// One layer's experts: this rank's routed ones, then the shared one if there is one.
struct DeviceExperts : ExpertsWeights {
  // Neighbours that are alike, and so run in the same launches. Most layers are one bank.
  struct Bank {
    int first;
    int count;
    Product gate_up;
    Product down;
  };

  DeviceExperts(const ExpertsSpec& spec, const Numerics& numerics, MatrixPacker& packer,
                Queue& queue);

  int count() const { return routing.own_experts + routing.has_shared; }
  int choices() const { return routing.chosen + routing.has_shared; }

  DeviceNorm norm;
  // All but what depends on the tokens.
  RouteArgs routing;
  std::vector<Bank> banks;
};

void run_experts(Context& context, const DeviceActivations& in, const DeviceActivations& scores,
                 const DeviceExperts& layer, DeviceActivations& out, Epilogue epilogue);

}  // namespace octavo::gpu
