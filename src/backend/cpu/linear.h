#pragma once

#include <vector>

#include "backend/cpu/context.h"
#include "backend/cpu/packed_linear.h"

namespace octavo::cpu {

// The tiling loop that all linear kernels share, and its working memory.
class LinearOp {
 public:
  explicit LinearOp(const Context& context) : context_(context) {}

  // Makes room for this many rows, and for this layer's inputs.
  void reserve_rows(int rows);
  void reserve_for(const PackedLinear& layer);

  void run(const HostActivations& in, const PackedLinear& layer, HostActivations& out,
           Epilogue epilogue);

 private:
  struct Task {
    int group;
    int first_token;
    int tokens;
  };

  void reserve(int rows, int inputs);
  void normalize(std::span<const float> in, const PackedLinear& layer, float* out) const;
  void quantize_token(const HostActivations& in, const PackedLinear& layer, int token, int thread);
  void multiply_int8(const PackedLinear& layer, Task task, float* sums) const;
  void multiply_float(const PackedLinear& layer, Task task, float* sums) const;
  void rescore(std::span<const float> in, const PackedLinear& layer, std::span<float> logits,
               int thread) const;

  const Context& context_;
  // One row for each token.
  Rows<float> normalized_;
  Rows<int8_t> codes_;
  Rows<Spill> spills_;
  std::vector<Int8Token> tokens_;
  // One row for each thread.
  Rows<float> input_scratch_;
  Rows<float> weight_scratch_;
};

}  // namespace octavo::cpu
