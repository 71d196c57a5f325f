// A warp's product of 16 tokens and 8 rows, over one block of 64 columns.
//
// Lane 4g + t loads unit t of tokens g and g + 8 and of row g. The instructions would deal the
// columns out differently, but a sum does not care as long as both sides agree, so no value has to
// change lanes. The lane gets the sums of rows 2t and 2t + 1: for token g, then for token g + 8.

enum { kWarp = 32, kWarps = kTwinGroup / kWarp, kTileTokens = 16 };

FUNCTION int own_warp() { return THREAD / kWarp; }
FUNCTION int lane_row() { return THREAD % kWarp / kBlockUnits; }
FUNCTION int lane_unit() { return THREAD % kBlockUnits; }

FUNCTION float from_lane_across(float value, int distance) {
  return __shfl_xor_sync(0xFFFFFFFFu, value, distance);
}

FUNCTION void add_int8_block(uint4 upper, uint4 lower, uint4 row, int (&sums)[4]) {
  mma_int8(upper.x, lower.x, upper.y, lower.y, row.x, row.y, sums);
  mma_int8(upper.z, lower.z, upper.w, lower.w, row.z, row.w, sums);
}

// FP32 values as the sums of two TF32 values each, which keeps 21 of their 24 bits or more.
struct SplitUnit {
  u32 high[kUnit];
  u32 low[kUnit];
};

FUNCTION SplitUnit split_unit(const float4* values) {
  constexpr u32 kTf32Bits = 0xFFFFE000u;
  float whole[kUnit];
  UNROLL for (int i = 0; i < 4; ++i) put_four(values[i], whole + 4 * i);
  SplitUnit split;
  UNROLL for (int i = 0; i < kUnit; ++i) {
    split.high[i] = bits_of(whole[i]) & kTf32Bits;
    split.low[i] = bits_of(whole[i] - float_of(split.high[i])) & kTf32Bits;
  }
  return split;
}

// `row` was widened from 16 bits or fewer, so it is TF32 already.
//
// Order: the block is summed from 0, small terms first, and then joins `sums` in one FP32 addition.
// The matrix units cut their sums off instead of rounding, which would add up along a whole row.
FUNCTION void add_float_block(const SplitUnit& upper, const SplitUnit& lower, const float* row,
                              float (&sums)[4]) {
  float block[4] = {};
  UNROLL for (int i = 0; i < kUnit; i += 2) {
    mma_tf32(upper.low[i], lower.low[i], upper.low[i + 1], lower.low[i + 1], bits_of(row[i]),
             bits_of(row[i + 1]), block);
  }
  UNROLL for (int i = 0; i < kUnit; i += 2) {
    mma_tf32(upper.high[i], lower.high[i], upper.high[i + 1], lower.high[i + 1], bits_of(row[i]),
             bits_of(row[i + 1]), block);
  }
  UNROLL for (int i = 0; i < 4; ++i) sums[i] += block[i];
}
