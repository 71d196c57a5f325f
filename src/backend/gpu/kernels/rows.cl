// Kernels with a work-group for each row, along x.

KERNEL(kSmallGroup)
embed(GLOBAL const int* batch, GLOBAL const uint4* table, GLOBAL const struct SampleOutcome* sampled,
      GLOBAL float* out, struct TableArgs args) {
  const int stated = batch_row(batch, GROUP_X)->token;
  const int token = stated < 0 ? sampled[GROUP_X].token : stated;
  if (!piece_holds(args.piece, token)) return;
  for (int unit = THREAD; unit * kUnit < args.width; unit += kSmallGroup) {
    float values[kUnit];
    load_wide_unit(table, first_unit_of(args.piece, token) + unit * kPanelRows, args.piece.format,
                   values);
    UNROLL for (int i = 0; i < kUnit; ++i) {
      const int column = unit * kUnit + i;
      if (column < args.width) out[(size_t)GROUP_X * args.width + column] = values[i];
    }
  }
}

KERNEL(kLargeGroup)
gather_rows(GLOBAL const int* rows, GLOBAL const float* in, GLOBAL float* out,
            struct WidthArgs args) {
  for (int i = THREAD; i < args.width; i += kLargeGroup) {
    out[(size_t)GROUP_X * args.width + i] = in[(size_t)rows[GROUP_X] * args.width + i];
  }
}

KERNEL(kSmallGroup)
rope_angles(GLOBAL const int* batch, GLOBAL const float* frequencies, GLOBAL float* out,
            struct RopeArgs args) {
  GLOBAL float* row = out + (size_t)GROUP_X * 2 * args.pairs;
  if (args.long_after > 0 && batch_row(batch, GROUP_X)->sequence_tokens > args.long_after) {
    frequencies += args.pairs;
  }
  for (int i = THREAD; i < args.pairs; i += kSmallGroup) {
    const float angle = (float)batch_row(batch, GROUP_X)->position * frequencies[i];
    row[i] = cos(angle) * args.gain;
    row[args.pairs + i] = sin(angle) * args.gain;
  }
}

FUNCTION GLOBAL const float* source_row(GLOBAL const float* in, struct PrepareArgs args) {
  return in + (size_t)(args.first_row + GROUP_X / args.copies) * args.width;
}

FUNCTION float source_factor(GLOBAL const float* row, struct PrepareArgs args, LOCAL float* room) {
  return norm_factor(row, args.has_norm ? args.width : 0, args.epsilon, room, kMediumGroup);
}

FUNCTION float normalized(GLOBAL const float* row, GLOBAL const float* gains, float factor,
                          struct PrepareArgs args, int column) {
  if (column >= args.width) return 0.0f;
  return args.has_norm ? row[column] * factor * gains[column] : row[column];
}

KERNEL(kMediumGroup)
normalize_rows(GLOBAL const float* in, GLOBAL const float* gains, GLOBAL const int* routing,
               GLOBAL float* out, struct PrepareArgs args) {
  LOCAL_ARRAY float room[kMediumGroup + kFanIn];
  if (expert_in_range(routing, args.experts, GROUP_X) < 0) return;
  GLOBAL const float* row = source_row(in, args);
  const float factor = source_factor(row, args, room);
  for (int i = THREAD; i < args.padded_width; i += kMediumGroup) {
    out[(size_t)GROUP_X * args.padded_width + i] = normalized(row, gains, factor, args, i);
  }
  REJOIN();
}

// Rounds as a checkpoint states. Along y are the groups of columns that share a scale.
KERNEL(kSmallGroup)
round_rows(GLOBAL float* rows, GLOBAL const float* static_scales, GLOBAL const int* routing,
           struct RoundArgs args) {
  LOCAL_ARRAY u32 room[kSmallGroup + kFanIn];
  const int expert = expert_in_range(routing, args.experts, GROUP_X);
  if (expert < 0) return;
  const int first = GROUP_Y * args.group_columns;
  const int count = min(args.group_columns, args.width - first);
  GLOBAL float* values = rows + (size_t)GROUP_X * args.padded_width + first;

  u32 largest = 0;
  for (int i = THREAD; i < count; i += kSmallGroup) {
    largest = max(largest, magnitude_bits(values[i]));
  }
  largest = group_max(largest, room, kSmallGroup);
  const float scale = args.range > 0.0f ? float_of(largest) / args.range : static_scales[expert];
  for (int i = THREAD; i < count && scale != 0.0f; i += kSmallGroup) {
    const float steps = values[i] / scale;
    const float nearest = args.format == kFormatInt8 ? fmin(fmax(rint(steps), -128.0f), 127.0f)
                                                     : nearest_float8(steps);
    // Saturation would hide an infinity or a NaN.
    values[i] = is_finite(values[i]) ? nearest * scale : NAN;
  }
  REJOIN();
}

// The gap after each unit keeps threads out of one another's banks.
enum { kStagedUnit = kUnit + 1, kBlockUnits = kBlock / kUnit };

// The normalised values of `count` units from `first` on.
FUNCTION void stage_units(GLOBAL const float* row, GLOBAL const float* gains, float factor,
                          struct PrepareArgs args, int first, int count, LOCAL float* staged) {
  UNROLL_BY_4 for (int i = THREAD; i < count * kUnit; i += kMediumGroup) {
    staged[i + i / kUnit] = normalized(row, gains, factor, args, first * kUnit + i);
  }
}

// The thread's unit of its block's Hadamard transform: first across the units, then within its own.
FUNCTION void rotate_unit(LOCAL const float* staged, float* out) {
  const int own = THREAD % kBlockUnits;
  LOCAL const float* block = staged + (THREAD - own) * kStagedUnit;
  const float near_sign = own % 2 == 0 ? 1.0f : -1.0f;
  const float far_sign = own / 2 == 0 ? 1.0f : -1.0f;
  UNROLL for (int i = 0; i < kUnit; ++i) {
    const float first = fma(block[kStagedUnit + i], near_sign, block[i]);
    const float second = fma(block[3 * kStagedUnit + i], near_sign, block[2 * kStagedUnit + i]);
    out[i] = fma(second, far_sign, first) * 0.125f;
  }
  UNROLL for (int level = 0; level < 4; ++level) {
    UNROLL for (int i = 0; i < kUnit; ++i) {
      const int partner = i | 1 << level;
      if (partner == i) continue;
      const float sum = out[i] + out[partner];
      out[partner] = out[i] - out[partner];
      out[i] = sum;
    }
  }
}

FUNCTION u32 int8_word(float4 values, float factor) {
  return int8_code(values.x, factor) | int8_code(values.y, factor) << 8 |
         int8_code(values.z, factor) << 16 | int8_code(values.w, factor) << 24;
}

FUNCTION uint4 int8_unit(const float* values, float factor) {
  u32 words[4];
  UNROLL for (int i = 0; i < 4; ++i) {
    words[i] = int8_word(
        four_floats(values[4 * i], values[4 * i + 1], values[4 * i + 2], values[4 * i + 3]), factor);
  }
  return four_words(words[0], words[1], words[2], words[3]);
}

// Normalises, rotates and rounds to int8. A thread leaves its units in `rotated` until the row's
// largest value is known.
KERNEL(kMediumGroup)
quantize_rows(GLOBAL const float* in, GLOBAL const float* gains, GLOBAL const int* routing,
              GLOBAL float4* rotated, GLOBAL uint4* codes, GLOBAL float* scales,
              struct PrepareArgs args) {
  LOCAL_ARRAY float sum_room[kMediumGroup + kFanIn];
  LOCAL_ARRAY u32 max_room[kMediumGroup + kFanIn];
  LOCAL_ARRAY float staged[kMediumGroup * kStagedUnit];
  if (expert_in_range(routing, args.experts, GROUP_X) < 0) return;
  GLOBAL const float* row = source_row(in, args);
  const float factor = source_factor(row, args, sum_room);
  const int units = args.padded_width / kUnit;
  GLOBAL float4* kept = rotated + (size_t)GROUP_X * units * 4;

  u32 largest = 0;
  for (int first = 0; first < units; first += kMediumGroup) {
    const int count = min(units - first, (int)kMediumGroup);
    stage_units(row, gains, factor, args, first, count, staged);
    BARRIER();
    if (THREAD < count) {
      float values[kUnit];
      rotate_unit(staged, values);
      UNROLL for (int i = 0; i < kUnit; ++i) largest = max(largest, magnitude_bits(values[i]));
      UNROLL for (int i = 0; i < 4; ++i) {
        kept[i * units + first + THREAD] =
            four_floats(values[4 * i], values[4 * i + 1], values[4 * i + 2], values[4 * i + 3]);
      }
    }
    BARRIER();
  }

  const float range = float_of(group_max(largest, max_room, kMediumGroup));
  const float to_codes = int8_factor(range);
  for (int unit = THREAD; unit < units; unit += kMediumGroup) {
    codes[(size_t)GROUP_X * units + unit] = four_words(
        int8_word(kept[unit], to_codes), int8_word(kept[units + unit], to_codes),
        int8_word(kept[2 * units + unit], to_codes), int8_word(kept[3 * units + unit], to_codes));
  }
  if (THREAD == 0) scales[GROUP_X] = is_finite(range) ? range / 127.0f : NAN;
  REJOIN();
}
