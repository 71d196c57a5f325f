#pragma once

#include "backend/cpu/context.h"
#include "backend/cpu/kv_cache.h"

namespace octavo::cpu {

// Backend::map_rows and Backend::convolve, and their working memory.
class RowMapOp {
 public:
  explicit RowMapOp(const Context& context) : context_(context) {}

  void reserve_width(int width) { terms_.reserve(context_.pool.threads(), width); }

  void map(const HostActivations& in, const HostActivations* other, const RowMapSpec& spec,
           HostActivations& out) const;
  void convolve(const Batch& batch, const ConvolutionSpec& layer, const HostActivations& in,
                const KvCache& cache, const HostActivations& out) const;

 private:
  void map_group(const RowMapSpec& spec, int group, const float* in, const float* other, float* out,
                 int thread) const;

  const Context& context_;
  // One row for each thread.
  Rows<float> terms_;
};

}  // namespace octavo::cpu
