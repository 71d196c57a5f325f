// The twin of quantize_rows. A row stays in registers, four neighbouring values to a lane, and the
// rotation trades them by shuffles. Its butterflies come in rotate_unit's order, for the same bits.

enum { kRoundColumns = 4 * kTwinGroup, kHeldRounds = kWidestHeldRow / kRoundColumns };

FUNCTION float butterfly_across(float own, int lanes) {
  const float other = from_lane_across(own, lanes);
  return (THREAD & lanes) == 0 ? own + other : other - own;
}

FUNCTION float4 rotate_across_lanes(float4 given) {
  float x[4];
  put_four(given, x);
  UNROLL for (float& value : x) value = butterfly_across(butterfly_across(value, 4), 8) * 0.125f;
  const float pairs[4] = {x[0] + x[1], x[0] - x[1], x[2] + x[3], x[2] - x[3]};
  put_four(four_floats(pairs[0] + pairs[2], pairs[1] + pairs[3], pairs[0] - pairs[2],
                       pairs[1] - pairs[3]),
           x);
  UNROLL for (float& value : x) value = butterfly_across(butterfly_across(value, 1), 2);
  return four_floats(x[0], x[1], x[2], x[3]);
}

KERNEL(kTwinGroup)
quantize_rows_twin(const float* in, const float* gains, const int* routing, float4* /*rotated*/,
                   u32* codes, float* scales, PrepareArgs args) {
  LOCAL_ARRAY float sum_room[kTwinGroup + kFanIn];
  LOCAL_ARRAY u32 warp_maxima[kWarps];
  if (expert_in_range(routing, args.experts, GROUP_X) < 0) return;
  const float* row = source_row(in, args);
  const float factor = source_factor(row, args, sum_room);

  float4 held[kHeldRounds];
  u32 largest = 0;
  UNROLL for (int round = 0; round < kHeldRounds; ++round) {
    if (round * kRoundColumns >= args.padded_width) break;
    const auto at = [&](int i) {
      return normalized(row, gains, factor, args, round * kRoundColumns + 4 * THREAD + i);
    };
    const float4 own = held[round] = rotate_across_lanes(four_floats(at(0), at(1), at(2), at(3)));
    largest = max(max(largest, max(magnitude_bits(own.x), magnitude_bits(own.y))),
                  max(magnitude_bits(own.z), magnitude_bits(own.w)));
  }
  largest = __reduce_max_sync(0xFFFFFFFFu, largest);
  if (THREAD % kWarp == 0) warp_maxima[own_warp()] = largest;
  BARRIER();
  UNROLL for (const u32 other : warp_maxima) largest = max(largest, other);

  const float range = float_of(largest);
  const float to_codes = int8_factor(range);
  const int words = args.padded_width / 4;
  UNROLL for (int round = 0; round < kHeldRounds; ++round) {
    const int word = round * kTwinGroup + THREAD;
    if (word < words) codes[(size_t)GROUP_X * words + word] = int8_word(held[round], to_codes);
  }
  if (THREAD == 0) scales[GROUP_X] = is_finite(range) ? range / 127.0f : NAN;
}
