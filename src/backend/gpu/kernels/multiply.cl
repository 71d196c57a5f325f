// Matrix products, for dense layers and for experts. Along x are the matrix's rows, and along y
// the tiles of tokens.
//
// Order: int8 sums are exact. A float sum goes through each block of 64 columns from 0, one fused
// multiply-add after another, and adds the blocks first to last. The kernels for few rows give a
// block to each thread and the tiled ones walk them, so a token gets the same bits from both.

#define PRODUCT_PARAMETERS                                                        \
  GLOBAL const uint4 *RESTRICT weights, GLOBAL const float *RESTRICT row_factors, \
      GLOBAL const uint4 *RESTRICT in, GLOBAL const float *RESTRICT in_scales,    \
      GLOBAL const int *RESTRICT routing, GLOBAL float *RESTRICT out, struct MultiplyArgs args

// A work-group's share of a product. It has nothing to do if it has no tokens.
struct Share {
  // Its first row within the expert, and within the tall matrix.
  int row;
  int matrix_row;
  int first_token;
  int tokens;
};

FUNCTION struct Share share_of(GLOBAL const int* routing, struct MultiplyArgs args, int row,
                               int tile, int tile_tokens) {
  struct Share share = {row, row, tile * tile_tokens,
                        min(tile_tokens, args.rows - tile * tile_tokens)};
  if (args.experts.pairs > 0) {
    GLOBAL const struct ExpertTile* own =
        (GLOBAL const struct ExpertTile*)(routing + expert_tiles_at(args.experts.pairs)) + tile;
    // An expert outside the range has its rows outside every piece.
    const int expert = max(-1, min(own->expert - args.experts.first, args.experts.count));
    share.matrix_row += expert * args.matrix_rows;
    share.first_token = own->first;
    share.tokens = own->count;
  }
  if (!piece_holds(args.piece, share.matrix_row)) share.tokens = 0;
  return share;
}

// The row of the input and the output. Tokens past the share's end repeat its last.
FUNCTION int token_row(GLOBAL const int* routing, struct MultiplyArgs args, struct Share share,
                       int token) {
  const int index = share.first_token + min(token, share.tokens - 1);
  return args.experts.pairs > 0 ? routing[order_at(args.experts.pairs) + index] : index;
}

FUNCTION void put_output(GLOBAL float* out, struct MultiplyArgs args, int token, int output,
                         float value) {
  if (output >= args.outputs) return;
  GLOBAL float* at = out + (size_t)token * args.outputs + output;
  *at = args.add_to_out ? *at + value : value;
}

// Takes the sums of the share's rows `row`, which is even, and `row + 1`.
FUNCTION void finish_pair(GLOBAL const float* row_factors, GLOBAL float* out,
                          struct MultiplyArgs args, struct Share share, int row, int token,
                          float token_scale, float first_sum, float second_sum) {
  if (token_scale < 0.0f) return;
  const float4 factors = ((GLOBAL const float4*)row_factors)[(share.matrix_row + row) / 2];
  const float first = first_sum * (factors.x * token_scale) + factors.y;
  const float second = second_sum * (factors.z * token_scale) + factors.w;
  if (args.gate != kNoActivation) {
    const float gate = args.gate == kGeluActivation ? gelu(first) : silu(first);
    put_output(out, args, token, (share.row + row) / 2, gate * second);
  } else {
    put_output(out, args, token, share.row + row, first);
    put_output(out, args, token, share.row + row + 1, second);
  }
}

// For few rows a work-group streams one panel, kRoundBlocks blocks at a time. The first threads
// then each add up a pair of rows for one token.
enum { kRoundBlocks = kMediumGroup / kPanelRows, kPanelPairs = kPanelRows / 2 };

KERNEL(kMediumGroup) multiply_few_int8(PRODUCT_PARAMETERS) {
  LOCAL_ARRAY int parts[kFewRows][kMediumGroup];
  const struct Share share = share_of(routing, args, GROUP_X * kPanelRows, GROUP_Y, kFewRows);
  if (share.tokens == 0) return;
  const int units = args.piece.columns / kUnit;
  GLOBAL const uint4* own =
      weights + first_unit_of(args.piece, share.matrix_row + THREAD % kPanelRows);

  DotSum sums[kFewRows];
  UNROLL for (int token = 0; token < kFewRows; ++token) sums[token] = start_dot(0);
  for (int unit = THREAD / kPanelRows * kBlockUnits; unit < units;
       unit += kRoundBlocks * kBlockUnits) {
    uint4 block[kBlockUnits];
    UNROLL for (int i = 0; i < kBlockUnits; ++i) block[i] = own[(unit + i) * kPanelRows];
    UNROLL for (int token = 0; token < kFewRows; ++token) {
      if (token >= share.tokens) continue;
      GLOBAL const uint4* codes = in + (size_t)token_row(routing, args, share, token) * units;
      UNROLL for (int i = 0; i < kBlockUnits; ++i) {
        sums[token] = dot_unit(block[i], codes[unit + i], sums[token]);
      }
    }
  }
  UNROLL for (int token = 0; token < kFewRows; ++token) {
    parts[token][THREAD] = join_row(finish_dot(sums[token]));
  }
  BARRIER();

  const int token = THREAD / kPanelPairs;
  const int row = THREAD % kPanelPairs * 2;
  if (token < share.tokens) {
    int first = 0;
    int second = 0;
    UNROLL for (int i = 0; i < kMediumGroup; i += kJoinedThreads) {
      first += parts[token][i + row];
      second += parts[token][i + row + 1];
    }
    const int at = token_row(routing, args, share, token);
    finish_pair(row_factors, out, args, share, row, at, in_scales[at], (float)first, (float)second);
  }
  REJOIN();
}

// The sums of one row's block for each of the share's tokens.
FUNCTION void sum_block(GLOBAL const uint4* weights, GLOBAL const uint4* in,
                        GLOBAL const int* routing, struct MultiplyArgs args, struct Share share,
                        int format, int block, float* sums) {
  const size_t own = first_unit_of(args.piece, share.matrix_row + THREAD % kPanelRows);
  float row[kBlock];
  UNROLL for (int i = 0; i < kBlockUnits; ++i) {
    load_wide_unit(weights, own + (block * kBlockUnits + i) * kPanelRows, format, row + i * kUnit);
  }
  UNROLL for (int token = 0; token < kFewRows; ++token) {
    if (token >= share.tokens) continue;
    const size_t at = (size_t)token_row(routing, args, share, token) * args.piece.columns;
    GLOBAL const float4* values = (GLOBAL const float4*)in + (at + block * kBlock) / 4;
    UNROLL for (int i = 0; i < kBlock; i += 4) {
      const float4 x = values[i / 4];
      sums[token] = fma(x.y, row[i + 1], fma(x.x, row[i], sums[token]));
      sums[token] = fma(x.w, row[i + 3], fma(x.z, row[i + 2], sums[token]));
    }
  }
}

// `parts` is [token][thread], with a round's first `blocks`.
FUNCTION void add_parts(LOCAL const float* parts, struct Share share, int blocks, float* sums) {
  if (THREAD / kPanelPairs >= share.tokens) return;
  parts += THREAD / kPanelPairs * kMediumGroup + THREAD % kPanelPairs * 2;
  for (int i = 0; i < blocks; ++i) {
    sums[0] += parts[i * kPanelRows];
    sums[1] += parts[i * kPanelRows + 1];
  }
}

KERNEL(kMediumGroup) multiply_few_float(PRODUCT_PARAMETERS) {
  LOCAL_ARRAY float parts[kFewRows * kMediumGroup];
  const struct Share share = share_of(routing, args, GROUP_X * kPanelRows, GROUP_Y, kFewRows);
  if (share.tokens == 0) return;
  const int blocks = args.piece.columns / kBlock;
  const int token = THREAD / kPanelPairs;
  const int row = THREAD % kPanelPairs * 2;

  float pair[2] = {0.0f, 0.0f};
  for (int done = 0; done < blocks; done += kRoundBlocks) {
    const int block = done + THREAD / kPanelRows;
    if (block < blocks) {
      float sums[kFewRows] = {0.0f};
      sum_block(weights, in, routing, args, share, args.piece.format, block, sums);
      UNROLL for (int i = 0; i < kFewRows; ++i) parts[i * kMediumGroup + THREAD] = sums[i];
    }
    BARRIER();
    add_parts(parts, share, min(blocks - done, (int)kRoundBlocks), pair);
    BARRIER();
  }
  if (token < share.tokens) {
    finish_pair(row_factors, out, args, share, row, token_row(routing, args, share, token), 1.0f,
                pair[0], pair[1]);
  }
  REJOIN();
}

// In a tiled product each thread makes 4 rows for 4 tokens.
enum { kTileSide = kBlock / 4 };

// Takes a thread's four sums of one token in an integer product.
FUNCTION void finish_tile_row(GLOBAL const float* row_factors, GLOBAL const float* in_scales,
                              GLOBAL const int* routing, GLOBAL float* out, struct MultiplyArgs args,
                              struct Share share, int token, const float* sums) {
  if (token >= share.tokens) return;
  const int at = token_row(routing, args, share, token);
  UNROLL for (int pair = 0; pair < 2; ++pair) {
    finish_pair(row_factors, out, args, share, 2 * (THREAD % kTileSide + pair * kTileSide), at,
                in_scales[at], sums[pair], sums[pair + 2]);
  }
}

// A thread's rows are the pairs `row_place` and `row_place + kTileSide`. Even rows are staged before odd
// ones, so that neighbouring threads read neighbouring units.
KERNEL(kLargeGroup) multiply_tiled_int8(PRODUCT_PARAMETERS) {
  LOCAL_ARRAY uint4 rows[kBlockUnits][kBlock];
  LOCAL_ARRAY uint4 tokens[kBlockUnits][kBlock + 2];
  const struct Share share = share_of(routing, args, GROUP_X * kBlock, GROUP_Y, kBlock);
  if (share.tokens == 0) return;
  const int units = args.piece.columns / kUnit;
  const int row_place = THREAD % kTileSide;
  const int down = THREAD / kTileSide * 4;
  const int staged_row = THREAD % kBlock;
  GLOBAL const uint4* next_row = weights + THREAD / kBlock * kPanelRows +
                                 first_unit_of(args.piece, share.matrix_row + staged_row);
  GLOBAL const uint4* next_token =
      in + (size_t)token_row(routing, args, share, THREAD / kBlockUnits) * units +
      THREAD % kBlockUnits;

  int sums[4][4] = {{0}};
  uint4 row_unit = *next_row;
  uint4 token_unit = *next_token;
  for (int done = kBlockUnits; done <= units; done += kBlockUnits) {
    rows[THREAD / kBlock][staged_row % 2 * (kBlock / 2) + staged_row / 2] = row_unit;
    tokens[THREAD % kBlockUnits][THREAD / kBlockUnits] = token_unit;
    BARRIER();
    if (done < units) {
      row_unit = next_row[done * kPanelRows];
      token_unit = next_token[done];
    }
    if (down < share.tokens) {
      DotSum dots[4][4];
      UNROLL for (int i = 0; i < 16; ++i) dots[i / 4][i % 4] = start_dot(sums[i / 4][i % 4]);
      UNROLL for (int unit = 0; unit < kBlockUnits; ++unit) {
        UNROLL for (int i = 0; i < 16; ++i) {
          dots[i / 4][i % 4] = dot_unit(rows[unit][row_place + i % 4 * kTileSide],
                                        tokens[unit][down + i / 4], dots[i / 4][i % 4]);
        }
      }
      UNROLL for (int i = 0; i < 16; ++i) sums[i / 4][i % 4] = finish_dot(dots[i / 4][i % 4]);
    }
    BARRIER();
  }

  UNROLL for (int i = 0; i < 4; ++i) {
    const float wide[4] = {(float)sums[i][0], (float)sums[i][1], (float)sums[i][2], (float)sums[i][3]};
    finish_tile_row(row_factors, in_scales, routing, out, args, share, down + i, wide);
  }
  REJOIN();
}

// Half a block is staged at a time, as [column][row]: the weights by half of the threads, and the
// tokens by the others.
enum { kStagedColumns = kBlock / 2 };

KERNEL(kLargeGroup) multiply_tiled_float(PRODUCT_PARAMETERS) {
  LOCAL_ARRAY float4 staged[2][kStagedColumns][kTileSide];
  const struct Share share = share_of(routing, args, GROUP_X * kBlock, GROUP_Y, kBlock);
  if (share.tokens == 0) return;
  const int units = args.piece.columns / kUnit;
  const int row_place = THREAD % kTileSide;
  const int down = THREAD / kTileSide;
  const int staged_row = THREAD % kBlock;
  const int staged_unit = THREAD / kBlock % 2;
  const bool stages_weights = THREAD < kLargeGroup / 2;
  const size_t source = stages_weights
                            ? first_unit_of(args.piece, share.matrix_row + staged_row)
                            : (size_t)token_row(routing, args, share, staged_row) * units;

  const float4 zeros = four_floats(0.0f, 0.0f, 0.0f, 0.0f);
  float4 sums[4] = {zeros, zeros, zeros, zeros};
  float4 block[4] = {zeros, zeros, zeros, zeros};
  for (int done = 0; done < units; done += 2) {
    float values[kUnit];
    load_wide_unit(stages_weights ? weights : in,
                   source + (done + staged_unit) * (stages_weights ? kPanelRows : 1),
                   stages_weights ? args.piece.format : kFormatFloat32, values);
    UNROLL for (int i = 0; i < kUnit; ++i) {
      ((LOCAL float*)staged)[(THREAD / kBlock * kUnit + i) * kBlock + staged_row] = values[i];
    }
    BARRIER();
    if (4 * down < share.tokens) {
      UNROLL for (int column = 0; column < kStagedColumns; ++column) {
        const float4 rows = staged[0][column][row_place];
        float tokens[4];
        put_four(staged[1][column][down], tokens);
        UNROLL for (int i = 0; i < 4; ++i) block[i] = fma4(tokens[i], rows, block[i]);
      }
      if (done % kBlockUnits != 0) {
        UNROLL for (int i = 0; i < 4; ++i) {
          sums[i] = add4(sums[i], block[i]);
          block[i] = zeros;
        }
      }
    }
    BARRIER();
  }

  UNROLL for (int i = 0; i < 4; ++i) {
    if (4 * down + i >= share.tokens) continue;
    const int at = token_row(routing, args, share, 4 * down + i);
    finish_pair(row_factors, out, args, share, 4 * row_place, at, 1.0f, sums[i].x, sums[i].y);
    finish_pair(row_factors, out, args, share, 4 * row_place + 2, at, 1.0f, sums[i].z, sums[i].w);
  }
  REJOIN();
}
