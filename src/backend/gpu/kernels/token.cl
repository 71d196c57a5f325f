// Products for one token, which prepare their own input. Each work-group does that anew, which takes
// less time than a launch. The bits are those of quantize_rows or normalize_rows, and multiply.cl.

enum { kTokenRounds = kWidestTokenRow / kUnit / kMediumGroup };

struct TokenRooms {
  uint4 codes[kWidestTokenRow / kUnit];
  float staged[kMediumGroup * kStagedUnit];
  int parts[kMostTokenPanels * kMediumGroup];
  float sums[kMediumGroup + kFanIn];
  u32 peaks[kMediumGroup + kFanIn];
  u32 flag;
};

// Leaves the row's codes in the rooms, and returns their scale.
FUNCTION float quantize_token(GLOBAL const float* row, GLOBAL const float* gains,
                              struct PrepareArgs args, LOCAL struct TokenRooms* rooms) {
  const float factor = source_factor(row, args, rooms->sums);
  const int units = args.padded_width / kUnit;
  float held[kTokenRounds][kUnit];
  u32 largest = 0;
  UNROLL for (int round = 0; round < kTokenRounds; ++round) {
    const int count = min(units - round * kMediumGroup, (int)kMediumGroup);
    stage_units(row, gains, factor, args, round * kMediumGroup, count, rooms->staged);
    BARRIER();
    if (THREAD < count) {
      rotate_unit(rooms->staged, held[round]);
      UNROLL for (int i = 0; i < kUnit; ++i) largest = max(largest, magnitude_bits(held[round][i]));
    }
    BARRIER();
  }
  const float range = float_of(group_max(largest, rooms->peaks, kMediumGroup));
  UNROLL for (int round = 0; round < kTokenRounds; ++round) {
    const int unit = round * kMediumGroup + THREAD;
    if (unit < units) rooms->codes[unit] = int8_unit(held[round], int8_factor(range));
  }
  BARRIER();
  return is_finite(range) ? range / 127.0f : NAN;
}

// Row `at` of the output, from `row`, for this group's panels of an expert. Neighbouring threads
// read neighbouring units.
FUNCTION void multiply_panels(GLOBAL const uint4* RESTRICT weights, GLOBAL const float* row_factors,
                              GLOBAL const float* row, GLOBAL const float* gains, GLOBAL float* out,
                              struct TokenArgs args, int group, int expert, int at,
                              LOCAL struct TokenRooms* rooms) {
  const float scale = quantize_token(row, gains, args.input, rooms);
  const int first_row = group * args.panels * kPanelRows;
  const struct Share share = {first_row, expert * args.product.matrix_rows + first_row, at, 1};
  const int panel_units = args.product.piece.columns / kUnit * kPanelRows;
  weights += first_unit_of(args.product.piece, share.matrix_row);

  DotSum dots[kMostTokenPanels];
  UNROLL for (int panel = 0; panel < kMostTokenPanels; ++panel) dots[panel] = start_dot(0);
  UNROLL_BY_2 for (int i = THREAD; i < panel_units; i += kMediumGroup) {
    const uint4 codes = rooms->codes[i / kPanelRows];
    UNROLL for (int panel = 0; panel < kMostTokenPanels; ++panel) {
      if (panel < args.panels) dots[panel] = dot_unit(weights[panel * panel_units + i], codes, dots[panel]);
    }
  }
  UNROLL for (int panel = 0; panel < kMostTokenPanels; ++panel) {
    rooms->parts[panel * kMediumGroup + THREAD] = join_row(finish_dot(dots[panel]));
  }
  BARRIER();

  if (THREAD < args.panels * kPanelPairs) {
    LOCAL const int* parts = rooms->parts + THREAD / kPanelPairs * kMediumGroup + THREAD % kPanelPairs * 2;
    int even = 0;
    int odd = 0;
    UNROLL for (int i = 0; i < kMediumGroup; i += kJoinedThreads) {
      even += parts[i];
      odd += parts[i + 1];
    }
    finish_pair(row_factors, out, args.product, share, 2 * THREAD, at, scale, (float)even, (float)odd);
  }
  REJOIN();
}

// One panel of a float matrix, for the token along y. `staged` is a TokenRooms' own.
FUNCTION void multiply_float_panel(GLOBAL const uint4* weights, GLOBAL const float* row_factors,
                                   GLOBAL const float* in, GLOBAL const float* gains,
                                   GLOBAL float* out, struct TokenArgs args, LOCAL float* staged,
                                   LOCAL float* room) {
  LOCAL float* parts = staged + kRoundBlocks * kBlockUnits * kStagedUnit;
  const struct Share share = {GROUP_X * kPanelRows, GROUP_X * kPanelRows, GROUP_Y, 1};
  GLOBAL const float* row = in + (size_t)GROUP_Y * args.input.width;
  const float factor = source_factor(row, args.input, room);
  const size_t own = first_unit_of(args.product.piece, share.matrix_row + THREAD % kPanelRows);
  const int blocks = args.product.piece.columns / kBlock;
  const int first_unit = THREAD / kPanelRows * kBlockUnits;

  float pair[2] = {0.0f, 0.0f};
  for (int done = 0; done < blocks; done += kRoundBlocks) {
    const int count = min(blocks - done, (int)kRoundBlocks);
    stage_units(row, gains, factor, args.input, done * kBlockUnits, count * kBlockUnits, staged);
    BARRIER();
    if (THREAD / kPanelRows < count) {
      float sum = 0.0f;
      UNROLL for (int unit = first_unit; unit < first_unit + kBlockUnits; ++unit) {
        float values[kUnit];
        load_wide_unit(weights, own + (done * kBlockUnits + unit) * kPanelRows,
                       args.product.piece.format, values);
        UNROLL for (int i = 0; i < kUnit; ++i) sum = fma(staged[unit * kStagedUnit + i], values[i], sum);
      }
      parts[THREAD] = sum;
    }
    BARRIER();
    add_parts(parts, share, count, pair);
    BARRIER();
  }
  if (THREAD < kPanelPairs) {
    finish_pair(row_factors, out, args.product, share, 2 * THREAD, GROUP_Y, 1.0f, pair[0], pair[1]);
  }
  REJOIN();
}

#define TOKEN_PARAMETERS                                                   \
  GLOBAL const uint4 *RESTRICT weights, GLOBAL const float *RESTRICT row_factors, \
      GLOBAL const float *in, GLOBAL const float *gains, GLOBAL float *out

KERNEL(kMediumGroup) multiply_token_float(TOKEN_PARAMETERS, struct TokenArgs args) {
  LOCAL_ARRAY float staged[kMediumGroup * kStagedUnit];
  LOCAL_ARRAY float room[kMediumGroup + kFanIn];
  multiply_float_panel(weights, row_factors, in, gains, out, args, staged, room);
}

// The first work-groups may be those of a float matrix with the same input.
KERNEL(kMediumGroup)
multiply_token_int8(TOKEN_PARAMETERS, GLOBAL const uint4* side_weights,
                    GLOBAL const float* side_factors, GLOBAL const float* side_gains,
                    GLOBAL float* side_out, struct TwoProductsArgs args) {
  LOCAL_ARRAY struct TokenRooms rooms;
  if (GROUP_X < args.side_groups) {
    multiply_float_panel(side_weights, side_factors, in, side_gains, side_out, args.side,
                         rooms.staged, rooms.sums);
  } else {
    multiply_panels(weights, row_factors, in, gains, out, args.main, GROUP_X - args.side_groups, 0, 0,
                    &rooms);
  }
  REJOIN();
}
