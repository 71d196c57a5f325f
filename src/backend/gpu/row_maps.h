#pragma once

#include "backend/gpu/cache.h"

namespace octavo::gpu {

struct DeviceRowMap : RowMapWeights {
  DeviceRowMap(const RowMapSpec& spec, Queue& queue);

  void run(Queue& queue, const DeviceActivations& in, const DeviceActivations* other,
           DeviceActivations& out) const;

  // All but the widths of the rows.
  MapArgs args;
  Memory gains;
};

struct DeviceConvolution : ConvolutionWeights {
  DeviceConvolution(const ConvolutionSpec& spec, Queue& queue);

  void run(Queue& queue, const DeviceBatch& batch, const Cache& cache, const DeviceActivations& in,
           const DeviceActivations& out) const;

  int taps;
  int dilation;
  int cache_column;
  Memory filters;
};

}  // namespace octavo::gpu
