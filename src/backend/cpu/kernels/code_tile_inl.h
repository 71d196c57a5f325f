// The integer tile, which serves attention over an int8 cache. One instruction multiplies twice as
// many values as with floats, and widening the cache takes half the work.

constexpr int kCodePassVectors = 2;
constexpr int kCodePasses = kTileColumns / kLanes / kCodePassVectors;
constexpr int kCodePassRows = 6;
constexpr int kPairStepBytes = 2 * kTileColumns;

template <int kRows, bool kPrefetch>
void multiply_code_pass(const CodeTile& tile, int first_row, int pass) {
  const ptrdiff_t left_stride = tile.left_stride;
  const int16_t* left = tile.left + first_row * left_stride;
  const int first_column = pass * kCodePassVectors * kLanes;
  const ptrdiff_t piece_bytes = tile.piece_depth * kTileColumns;

  PairSums sums[kRows][kCodePassVectors];
#pragma GCC unroll 6
  for (int row = 0; row < kRows; ++row) sums[row][0] = sums[row][1] = no_sums();
  // Each pass asks for its share, so that the requests are spread over the whole tile.
  const ptrdiff_t all_bytes = piece_bytes * std::ssize(tile.pieces);
  constexpr int kStreamStepBytes = kPairStepBytes / kCodePasses;
  ptrdiff_t ahead = pass * all_bytes / 4 / kCodePasses;
  for (const int8_t* piece : tile.pieces) {
    const int8_t* right = piece + 2 * first_column;
    for (const int8_t* end = right + piece_bytes; right != end;) {
      if (kPrefetch) {
        if (ahead % 64 == 0) {
          for (const std::byte* stream : tile.upcoming) __builtin_prefetch(stream + ahead, 0, 2);
        }
        ahead += kStreamStepBytes / 2;
      }
#pragma GCC unroll 2
      for (int step = 0; step < 2; ++step, right += kPairStepBytes, left += 2) {
        const Pairs first = widen_pairs(right);
        const Pairs second = widen_pairs(right + 2 * kLanes);
#pragma GCC unroll 6
        for (int row = 0; row < kRows; ++row) {
          const Pairs pair = splat_pair(left + row * left_stride);
          sums[row][0] = add_products(sums[row][0], pair, first);
          sums[row][1] = add_products(sums[row][1], pair, second);
        }
      }
    }
  }
#pragma GCC unroll 6
  for (int row = 0; row < kRows; ++row) {
    const Floats scale = splat(tile.row_scales[first_row + row]);
    float* out = tile.out + (first_row + row) * tile.out_stride + first_column;
    store(hn::Mul(total_of(sums[row][0]), scale), out);
    store(hn::Mul(total_of(sums[row][1]), scale), out + kLanes);
  }
}

template <int kRows = kCodePassRows>
void multiply_code_rows(const CodeTile& tile, int row) {
  for (; row + kRows <= tile.rows; row += kRows) {
    for (int pass = 0; pass < kCodePasses; ++pass) {
      if (row == 0) {
        multiply_code_pass<kRows, true>(tile, row, pass);
      } else {
        multiply_code_pass<kRows, false>(tile, row, pass);
      }
    }
  }
  if constexpr (kRows > 1) {
    if (row < tile.rows) multiply_code_rows<kRows - 1>(tile, row);
  }
}

inline void multiply_codes(const CodeTile& tile) { multiply_code_rows(tile, 0); }
