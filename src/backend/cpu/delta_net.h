#pragma once

#include <vector>

#include "backend/cpu/context.h"

namespace octavo::cpu {

// A value head works on its own copy of its query and key channels, so heads share nothing.
//
// Its channels are query, key and value, each padded to whole tiles. Its state is the memory as
// [tile of values][key dimension][column], then the channels of the last taps - 1 tokens. In a
// slot, the channels and gates of the last span's drafts follow.
struct DeltaHeadLayout {
  explicit DeltaHeadLayout(const DeltaNetShape& shape);

  // Copies a head's channels out of a row of `qkvz`, or of anything `step` times as wide.
  void gather(int head, const float* row, int step, float* out) const;

  size_t state_floats() const { return memory_floats + history_floats; }
  size_t slot_floats(int max_drafts) const;

  DeltaNetShape shape;
  int key_at;
  int value_at;
  int channels;
  int tiles;
  size_t memory_floats;
  size_t history_floats;
};

struct PackedDeltaNet : DeltaNetWeights {
  explicit PackedDeltaNet(const DeltaNetSpec& layer);

  DeltaNetSpec spec;
  DeltaHeadLayout layout;
  // [value head][tap][channel]
  std::vector<float> filters;
};

// The gated delta net, with the pool of recurrent state. It always goes token by token, so the
// length of a span changes no bit.
class DeltaNetOp {
 public:
  explicit DeltaNetOp(const Context& context) : context_(context) {}

  static uint64_t slot_bytes(const StateShape& shape);
  void allocate(const StateShape& shape, int slots);
  void reserve_for(const DeltaNetShape& shape);

  void run(const Batch& batch, const PackedDeltaNet& layer, const HostActivations& qkvz,
           const HostActivations& gates, HostActivations& out);

 private:
  class HeadWork;

  const Context& context_;
  int max_drafts_ = 0;
  size_t slot_floats_ = 0;
  MemoryBlock slots_;
  // One row for each thread, which holds a block of tokens before and after the convolution.
  Rows<float> inputs_;
  Rows<float> mixed_;
  // And the copy of a head's state that drafts run on.
  Rows<float> draft_states_;
};

}  // namespace octavo::cpu
