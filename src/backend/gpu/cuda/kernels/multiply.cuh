// Twins of the products, for dense layers and experts. The layout of a matrix is already the one
// that a warp wants, so operands go from memory straight to registers, and the warps of a group
// share them through the L1 cache.
//
// Order: int8 sums are exact, so they have the portable kernels' bits. Float sums add the blocks of
// 64 columns first to last, for few rows and for many.

// A lane's units of a tile's tokens, and their product with its unit of a row.
struct Int8Tokens {
  using Sum = int;

  __device__ Int8Tokens(const uint4* in, size_t upper_unit, size_t lower_unit)
      : upper(in[upper_unit]), lower(in[lower_unit]) {}
  __device__ void add_product(const uint4* weights, size_t unit, int (&sums)[4]) const {
    add_int8_block(upper, lower, weights[unit], sums);
  }
  __device__ static float scale(const float* in_scales, int token) { return in_scales[token]; }

  uint4 upper;
  uint4 lower;
};

template <int kWeightFormat>
struct FloatTokens {
  using Sum = float;

  __device__ FloatTokens(const uint4* in, size_t upper_unit, size_t lower_unit)
      : upper(split_unit((const float4*)in + 4 * upper_unit)),
        lower(split_unit((const float4*)in + 4 * lower_unit)) {}
  __device__ void add_product(const uint4* weights, size_t unit, float (&sums)[4]) const {
    float row[kUnit];
    load_wide_unit(weights, unit, kWeightFormat, row);
    add_float_block(upper, lower, row, sums);
  }
  __device__ static float scale(const float* /*in_scales*/, int /*token*/) { return 1.0f; }

  SplitUnit upper;
  SplitUnit lower;
};

// From one block of a row to its next.
enum { kBlockStride = kBlockUnits * kPanelRows };

FUNCTION size_t lane_row_unit(MultiplyArgs args, Share share, int panel_row) {
  return first_unit_of(args.piece, share.matrix_row + panel_row + lane_row()) +
         lane_unit() * kPanelRows;
}

FUNCTION size_t lane_token_unit(const int* routing, MultiplyArgs args, Share share, int first) {
  const size_t token = token_row(routing, args, share, first + lane_row());
  return token * (args.piece.columns / kUnit) + lane_unit();
}

// The warps share the blocks of one panel, and each has several loads under way. The first lanes,
// which hold the few tokens' sums, then add the blocks up.
template <class Tokens>
FUNCTION void multiply_few(PRODUCT_PARAMETERS) {
  using Sum = typename Tokens::Sum;
  constexpr int kAtOnce = kRoundBlocks / kWarps;
  constexpr int kUsedLanes = kFewRows * kPanelPairs;
  LOCAL_ARRAY Sum parts[kRoundBlocks][2][kUsedLanes];
  const Share share = share_of(routing, args, GROUP_X * kPanelRows, GROUP_Y, kFewRows);
  if (share.tokens == 0) return;
  const int blocks = args.piece.columns / kBlock;
  const size_t row_unit = lane_row_unit(args, share, 0);
  const size_t token_unit = lane_token_unit(routing, args, share, 0);

  Sum pair[2] = {};
  for (int done = 0; done < blocks; done += kRoundBlocks) {
    // Blocks past the end repeat the last, since a branch would keep the loads apart.
    Sum sums[kAtOnce][4] = {};
    UNROLL for (int i = 0; i < kAtOnce; ++i) {
      const int block = min(done + own_warp() * kAtOnce + i, blocks - 1);
      const size_t unit = token_unit + block * kBlockUnits;
      Tokens(in, unit, unit).add_product(weights, row_unit + block * kBlockStride, sums[i]);
    }
    UNROLL for (int i = 0; i < 2 * kAtOnce; ++i) {
      if (THREAD % kWarp >= kUsedLanes) continue;
      parts[own_warp() * kAtOnce + i / 2][i % 2][THREAD % kWarp] = sums[i / 2][i % 2];
    }
    BARRIER();
    for (int i = 0; THREAD < kUsedLanes && i < min(blocks - done, (int)kRoundBlocks); ++i) {
      pair[0] += parts[i][0][THREAD];
      pair[1] += parts[i][1][THREAD];
    }
    BARRIER();
  }
  if (THREAD >= share.tokens * kPanelPairs) return;
  const int token = token_row(routing, args, share, lane_row());
  finish_pair(row_factors, out, args, share, 2 * lane_unit(), token,
              Tokens::scale(in_scales, token), (float)pair[0], (float)pair[1]);
}

// Each warp takes a quarter of the group's 64 tokens and 64 rows.
template <class Tokens>
FUNCTION void multiply_tiled(PRODUCT_PARAMETERS) {
  constexpr int kSide = kBlock / 2;
  constexpr int kPanels = kSide / kPanelRows;
  constexpr int kTiles = kSide / kTileTokens;
  const Share share = share_of(routing, args, GROUP_X * kBlock, GROUP_Y, kBlock);
  const int first_row = own_warp() % 2 * kSide;
  const int first_token = own_warp() / 2 * kSide;
  if (first_token >= share.tokens) return;
  const size_t row_unit = lane_row_unit(args, share, first_row);
  const int panel_units = args.piece.columns / kUnit * kPanelRows;
  size_t token_units[2 * kTiles];
  UNROLL for (int half = 0; half < 2 * kTiles; ++half) {
    token_units[half] = lane_token_unit(routing, args, share, first_token + half * kPanelRows);
  }

  typename Tokens::Sum sums[kTiles][kPanels][4] = {};
  for (int unit = 0; unit < args.piece.columns / kUnit; unit += kBlockUnits) {
    UNROLL for (int tile = 0; tile < kTiles; ++tile) {
      const Tokens tokens(in, token_units[2 * tile] + unit, token_units[2 * tile + 1] + unit);
      UNROLL for (int panel = 0; panel < kPanels; ++panel) {
        tokens.add_product(weights, row_unit + panel * panel_units + unit * kPanelRows,
                           sums[tile][panel]);
      }
    }
  }

  UNROLL for (int half = 0; half < 2 * kTiles; ++half) {
    const int own = first_token + half * kPanelRows + lane_row();
    if (own >= share.tokens) continue;
    const int token = token_row(routing, args, share, own);
    UNROLL for (int panel = 0; panel < kPanels; ++panel) {
      const auto* pair = sums[half / 2][panel] + half % 2 * 2;
      finish_pair(row_factors, out, args, share, first_row + panel * kPanelRows + 2 * lane_unit(),
                  token, Tokens::scale(in_scales, token), (float)pair[0], (float)pair[1]);
    }
  }
}

#define PRODUCT_TWIN(name, product, Tokens)                                   \
  KERNEL(kTwinGroup) name(PRODUCT_PARAMETERS) {                               \
    product<Tokens>(weights, row_factors, in, in_scales, routing, out, args); \
  }

PRODUCT_TWIN(multiply_few_int8_twin, multiply_few, Int8Tokens)
PRODUCT_TWIN(multiply_few_float16_twin, multiply_few, FloatTokens<kFormatFloat16>)
PRODUCT_TWIN(multiply_few_bfloat16_twin, multiply_few, FloatTokens<kFormatBFloat16>)
PRODUCT_TWIN(multiply_tiled_int8_twin, multiply_tiled, Int8Tokens)
PRODUCT_TWIN(multiply_tiled_float16_twin, multiply_tiled, FloatTokens<kFormatFloat16>)
PRODUCT_TWIN(multiply_tiled_bfloat16_twin, multiply_tiled, FloatTokens<kFormatBFloat16>)
