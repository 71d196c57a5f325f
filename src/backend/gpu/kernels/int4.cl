// Products with 4-bit matrices. They share their grids with those of multiply.cl.
//
// Order: each half block's sum is exact. A block's two are added from 0 by fused multiply-adds, and
// the blocks first to last.

// Each byte of `codes` is from 0 to 15. The table is 3 * code + 6, less at one end and more at the
// other.
FUNCTION u32 rotated_levels(u32 codes) {
  const u32 ones = 0x01010101u;
  const u32 from_1 = (codes + 15u * ones) >> 4 & ones;
  const u32 from_2 = (codes + 14u * ones) >> 4 & ones;
  const u32 from_3 = (codes + 13u * ones) >> 4 & ones;
  const u32 from_13 = (codes + 3u * ones) >> 4 & ones;
  const u32 from_14 = (codes + 2u * ones) >> 4 & ones;
  const u32 from_15 = (codes + ones) >> 4 & ones;
  return 3u * codes + ones + 2u * (from_1 + from_2 + from_14 + from_15) + from_3 + from_13;
}

// A unit of a row of the tall matrix as int8. Returns its group's scale.
FUNCTION float load_int4_unit(GLOBAL const uint4* weights, struct MatrixPiece piece, int row,
                              int unit, uint4* out) {
  const bool rotated = piece.format == kFormatRotatedInt4;
  const int own = (row - piece.first_row) % kPanelRows;
  const int groups = groups_of(piece.columns, piece.group_columns);
  const int note = unit * kUnit / piece.group_columns * kPanelRows + own;
  const int row_bytes = piece.columns / 2 + groups * (rotated ? 1 : 5);
  GLOBAL const u8* panel = (GLOBAL const u8*)weights + (size_t)(row - piece.first_row - own) * row_bytes;
  GLOBAL const float* scales = (GLOBAL const float*)(panel + kPanelRows * piece.columns / 2);
  const u32 byte = ((GLOBAL const u8*)(scales + (rotated ? 0 : groups * kPanelRows)))[note];
  // With the top bit flipped, adding 96 takes 32 off.
  const u32 offsets = ((rotated ? byte % 8u : byte) + 96u) * 0x01010101u;
  const u64 pairs = ((GLOBAL const u64*)panel)[unit * kPanelRows + own];
  u32 words[4] = {(u32)pairs, (u32)(pairs >> 4), (u32)(pairs >> 32), (u32)(pairs >> 36)};
  UNROLL for (int i = 0; i < 4; ++i) {
    const u32 codes = words[i] & 0x0F0F0F0Fu;
    words[i] = ((rotated ? rotated_levels(codes) : codes) + offsets) ^ 0x80808080u;
  }
  *out = four_words(words[0], words[1], words[2], words[3]);
  return rotated ? (float)(byte / 8u + 1u) : scales[note];
}

// As stage_units, for a matrix in any 8-bit or 4-bit format.
// `order` has each expert's columns, if args.has_order says so.
FUNCTION void stage_ordered_units(GLOBAL const float* row, GLOBAL const float* gains, float factor,
                                  GLOBAL const int* order, int expert, struct PrepareArgs args,
                                  int first, int count, LOCAL float* staged) {
  for (int i = THREAD; i < count * kUnit; i += kMediumGroup) {
    int column = first * kUnit + i;
    if (args.has_order && column < args.width) column = order[(size_t)expert * args.width + column];
    staged[i + i / kUnit] = normalized(row, gains, factor, args, column);
  }
}

FUNCTION void staged_unit(LOCAL const float* staged, struct PrepareArgs args, float* out) {
  if (args.rotates) {
    rotate_unit(staged, out);
    return;
  }
  UNROLL for (int i = 0; i < kUnit; ++i) out[i] = staged[THREAD * kStagedUnit + i];
}

// Normalises, perhaps rotates, and rounds each half block to int8. A row's own scale is 1.
KERNEL(kMediumGroup)
quantize_blocks(GLOBAL const float* in, GLOBAL const float* gains, GLOBAL const int* routing,
                GLOBAL const int* order, GLOBAL float* block_scales, GLOBAL uint4* codes,
                GLOBAL float* scales, struct PrepareArgs args) {
  LOCAL_ARRAY float room[kMediumGroup + kFanIn];
  LOCAL_ARRAY u32 peaks[kMediumGroup];
  LOCAL_ARRAY float staged[kMediumGroup * kStagedUnit];
  const int expert = expert_in_range(routing, args.experts, GROUP_X);
  if (expert < 0) return;
  GLOBAL const float* row = source_row(in, args);
  const float factor = source_factor(row, args, room);
  const int units = args.padded_width / kUnit;
  for (int first = 0; first < units; first += kMediumGroup) {
    const int count = min(units - first, (int)kMediumGroup);
    stage_ordered_units(row, gains, factor, order, expert, args, first, count, staged);
    BARRIER();
    float values[kUnit];
    if (THREAD < count) {
      staged_unit(staged, args, values);
      u32 largest = 0;
      UNROLL for (int i = 0; i < kUnit; ++i) largest = max(largest, magnitude_bits(values[i]));
      peaks[THREAD] = largest;
    }
    BARRIER();
    if (THREAD < count) {
      const float range = float_of(max(peaks[THREAD], peaks[THREAD ^ 1]));
      const size_t at = (size_t)GROUP_X * units + first + THREAD;
      codes[at] = int8_unit(values, int8_factor(range));
      if (THREAD % 2 == 0) block_scales[at / 2] = is_finite(range) ? range / 127.0f : NAN;
    }
    BARRIER();
  }
  if (THREAD == 0) scales[GROUP_X] = 1.0f;
  REJOIN();
}

#define INT4_PRODUCT_PARAMETERS GLOBAL const float *RESTRICT block_scales, PRODUCT_PARAMETERS

FUNCTION float add_half_block(uint4 first, uint4 second, uint4 first_codes, uint4 second_codes,
                              float scale, float sum) {
  const DotSum exact = dot_unit(second, second_codes, dot_unit(first, first_codes, start_dot(0)));
  return fma((float)finish_dot(exact), scale, sum);
}

KERNEL(kMediumGroup) multiply_few_int4(INT4_PRODUCT_PARAMETERS) {
  LOCAL_ARRAY float parts[kFewRows * kMediumGroup];
  const struct Share share = share_of(routing, args, GROUP_X * kPanelRows, GROUP_Y, kFewRows);
  if (share.tokens == 0) return;
  const int blocks = args.piece.columns / kBlock;
  float sums[2] = {0.0f, 0.0f};
  for (int done = 0; done < blocks; done += kRoundBlocks) {
    const int block = done + THREAD / kPanelRows;
    if (block < blocks) {
      uint4 own[kBlockUnits];
      float scales[kBlockUnits];
      UNROLL for (int i = 0; i < kBlockUnits; ++i) {
        scales[i] = load_int4_unit(weights, args.piece, share.matrix_row + THREAD % kPanelRows,
                                   block * kBlockUnits + i, own + i);
      }
      UNROLL for (int token = 0; token < kFewRows; ++token) {
        if (token >= share.tokens) continue;
        const size_t at = ((size_t)token_row(routing, args, share, token) * blocks + block) * kBlockUnits;
        float sum = 0.0f;
        UNROLL for (int i = 0; i < kBlockUnits; i += 2) {
          sum = add_half_block(own[i], own[i + 1], in[at + i], in[at + i + 1],
                               scales[i] * block_scales[(at + i) / 2], sum);
        }
        parts[token * kMediumGroup + THREAD] = sum;
      }
    }
    BARRIER();
    add_parts(parts, share, min(blocks - done, (int)kRoundBlocks), sums);
    BARRIER();
  }
  if (THREAD / kPanelPairs < share.tokens) {
    const int at = token_row(routing, args, share, THREAD / kPanelPairs);
    finish_pair(row_factors, out, args, share, THREAD % kPanelPairs * 2, at, in_scales[at], sums[0],
                sums[1]);
  }
  REJOIN();
}

// A thread's rows and their staging are those of multiply_tiled_int8.
KERNEL(kLargeGroup) multiply_tiled_int4(INT4_PRODUCT_PARAMETERS) {
  LOCAL_ARRAY uint4 rows[kBlockUnits][kBlock];
  LOCAL_ARRAY uint4 tokens[kBlockUnits][kBlock + 2];
  LOCAL_ARRAY float row_scales[kBlockUnits][kBlock];
  LOCAL_ARRAY float token_scales[kBlockUnits][kBlock];
  const struct Share share = share_of(routing, args, GROUP_X * kBlock, GROUP_Y, kBlock);
  if (share.tokens == 0) return;
  const int units = args.piece.columns / kUnit;
  const int row_place = THREAD % kTileSide;
  const int down = THREAD / kTileSide * 4;
  const int staged_row = THREAD % kBlock;
  const int place = staged_row % 2 * (kBlock / 2) + staged_row / 2;
  const size_t token_unit =
      (size_t)token_row(routing, args, share, THREAD / kBlockUnits) * units + THREAD % kBlockUnits;

  float sums[4][4] = {{0.0f}};
  for (int done = 0; done < units; done += kBlockUnits) {
    uint4 own;
    row_scales[THREAD / kBlock][place] = load_int4_unit(
        weights, args.piece, share.matrix_row + staged_row, done + THREAD / kBlock, &own);
    rows[THREAD / kBlock][place] = own;
    tokens[THREAD % kBlockUnits][THREAD / kBlockUnits] = in[token_unit + done];
    token_scales[THREAD % kBlockUnits][THREAD / kBlockUnits] = block_scales[(token_unit + done) / 2];
    BARRIER();
    if (down < share.tokens) {
      float block[16] = {0.0f};
      // Unrolled, it would need more registers than Battlemage has.
      _Pragma("unroll 1") for (int unit = 0; unit < kBlockUnits; unit += 2) {
        UNROLL for (int i = 0; i < 16; ++i) {
          const int row = row_place + i % 4 * kTileSide;
          const int token = down + i / 4;
          block[i] = add_half_block(rows[unit][row], rows[unit + 1][row], tokens[unit][token],
                                    tokens[unit + 1][token],
                                    row_scales[unit][row] * token_scales[unit][token], block[i]);
        }
      }
      UNROLL for (int i = 0; i < 16; ++i) sums[i / 4][i % 4] += block[i];
    }
    BARRIER();
  }

  UNROLL for (int i = 0; i < 4; ++i) {
    finish_tile_row(row_factors, in_scales, routing, out, args, share, down + i, sums[i]);
  }
  REJOIN();
}
