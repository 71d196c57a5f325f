#pragma once

#include <cstdint>
#include <vector>

#include "backend/cpu/context.h"
#include "backend/cpu/kv_cache.h"

namespace octavo::cpu {

// Which blocks of keys each row of a step sees in a layer with sparse attention.
//
// The cache keeps each token's key, but at the last token of a block that block's.
class KeyChoice {
 public:
  explicit KeyChoice(const Context& context) : context_(context) {}

  // Its memory grows with the context, a few times in all.
  void choose(const Batch& batch, const KeyChoiceSpec& spec, const HostActivations& in,
              const KvCache& cache);

  // For a whole block up to the row.
  bool sees(int row, int block) const {
    return (bits_.data(row)[block / 32] >> block % 32 & 1) != 0;
  }

 private:
  struct Work {
    const Batch& batch;
    const KeyChoiceSpec& spec;
    const HostActivations& in;
    const KvCache& cache;

    std::span<float> key_at(int row, int position) const;
  };

  void finish_block(const Work& work, int row, int thread) const;
  void choose_for(const Work& work, int row, int thread) const;
  // Gives heads their norm and RoPE.
  void place(std::span<const float> heads, const RmsNorm& norm, const RopeSpec& rope, int position,
             int thread, float* out) const;

  const Context& context_;
  Rows<uint32_t> bits_;
  // One row for each thread.
  Rows<float> angles_;
  Rows<float> queries_;
  Rows<uint64_t> ranks_;
};

}  // namespace octavo::cpu
