// The float tile, which serves attention and 16-bit linear layers.

// Vector `index` of an array of kDType.
template <DType kDType>
HWY_INLINE Floats widen(const std::byte* array, ptrdiff_t index) {
  constexpr TagOf<hwy::float16_t> kHalves;
  const std::byte* at = array + index * kLanes * size_of(kDType);
  if constexpr (kDType == DType::kFloat32) {
    return load(reinterpret_cast<const float*>(at));
  } else if constexpr (size_of(kDType) == 2) {
    const auto bits = hn::LoadU(TagOf<uint16_t>(), reinterpret_cast<const uint16_t*>(at));
    if (kDType == DType::kFloat16) return hn::PromoteTo(kFloats, hn::BitCast(kHalves, bits));
    return hn::BitCast(kFloats, hn::ShiftLeft<16>(hn::PromoteTo(TagOf<uint32_t>(), bits)));
  } else {
    const auto codes = hn::LoadU(TagOf<int8_t>(), reinterpret_cast<const int8_t*>(at));
    // Sign extension and the shift put the sign in bits 15 and 14. The mask clears the second.
    constexpr TagOf<uint16_t> kBits;
    const auto extended = hn::BitCast(kBits, hn::PromoteTo(TagOf<int16_t>(), codes));
    const auto bits = hn::And(hn::ShiftLeft<7>(extended), hn::Set(kBits, 0xBF80));
    return hn::PromoteTo(kFloats, hn::BitCast(kHalves, bits));
  }
}

constexpr int kRowVectors = kTileColumns / kLanes;
constexpr int kPassVectors = std::min(kRowVectors, 4);
constexpr int kPassRows = kVectorRegisters == 16 ? 3 : 6;

template <DType kDType>
HWY_INLINE void prefetch_row(const std::byte* upcoming, ptrdiff_t row) {
  constexpr ptrdiff_t kRowBytes = kTileColumns * size_of(kDType);
  for (int line = 0; line < kRowBytes; line += 64) {
    __builtin_prefetch(upcoming + row * kRowBytes + line, 0, 2);
  }
}

template <DType kDType, int kRows, bool kPrefetch>
void multiply_pass(const FloatTile& tile, int first_row, int first_vector) {
  const float* left = tile.left + first_row * tile.left_stride;
  float* out = tile.out + first_row * tile.out_stride + first_vector * kLanes;
  const ptrdiff_t out_stride = tile.out_stride;

  Floats sums[kRows][kPassVectors];
#pragma GCC unroll 24
  for (int i = 0; i < kRows * kPassVectors; ++i) {
    const int row = i / kPassVectors;
    const int v = i % kPassVectors;
    sums[row][v] = tile.accumulate ? load(out + row * out_stride + v * kLanes) : splat(0);
  }
  for (ptrdiff_t i = 0; i < tile.depth; ++i) {
    if (kPrefetch) prefetch_row<kDType>(tile.upcoming, i);
#pragma GCC unroll 4
    for (int v = 0; v < kPassVectors; ++v) {
      Floats right = widen<kDType>(tile.right, i * kRowVectors + first_vector + v);
      if (kRows > 1) keep_in_register(right);
#pragma GCC unroll 6
      for (int row = 0; row < kRows; ++row) {
        sums[row][v] = hn::MulAdd(splat(left[row * tile.left_stride + i]), right, sums[row][v]);
      }
    }
  }
#pragma GCC unroll 24
  for (int i = 0; i < kRows * kPassVectors; ++i) {
    const int row = i / kPassVectors;
    const int v = i % kPassVectors;
    store(sums[row][v], out + row * out_stride + v * kLanes);
  }
}

template <DType kDType, bool kPrefetch, int kRows = kPassRows>
void multiply_rows(const FloatTile& tile, int row = 0) {
  for (; row + kRows <= tile.rows; row += kRows) {
    for (int v = 0; v < kRowVectors; v += kPassVectors) {
      multiply_pass<kDType, kRows, kPrefetch>(tile, row, v);
    }
  }
  if constexpr (kRows > 1) multiply_rows<kDType, kPrefetch, kRows - 1>(tile, row);
}

// With more rows than one pass takes, `right` is widened once, a piece at a time that fits the
// first-level cache. Widening is exact, so both ways give the same bits.
template <DType kDType>
void multiply_as(const FloatTile& tile) {
  if (tile.rows <= kPassRows) return multiply_rows<kDType, true>(tile);

  constexpr int kPieceDepth = 128;
  alignas(64) float widened[kPieceDepth * kTileColumns];
  FloatTile piece = tile;
  piece.right = reinterpret_cast<const std::byte*>(widened);
  for (ptrdiff_t first = 0; first < tile.depth; first += kPieceDepth) {
    piece.left = tile.left + first;
    piece.depth = std::min<int>(kPieceDepth, tile.depth - first);
    for (int i = 0; i < piece.depth; ++i) {
      prefetch_row<kDType>(tile.upcoming, first + i);
      for (int v = 0; v < kRowVectors; ++v) {
        store(widen<kDType>(tile.right, (first + i) * kRowVectors + v),
              widened + i * kTileColumns + v * kLanes);
      }
    }
    multiply_rows<DType::kFloat32, false>(piece);
    piece.accumulate = true;
  }
}

inline void multiply(const FloatTile& tile) {
  switch (tile.right_dtype) {
    case DType::kFloat32:
      return multiply_as<DType::kFloat32>(tile);
    case DType::kFloat16:
      return multiply_as<DType::kFloat16>(tile);
    case DType::kBFloat16:
      return multiply_as<DType::kBFloat16>(tile);
    case DType::kInt4:
    case DType::kFloat8:
      return multiply_as<DType::kFloat8>(tile);
    case DType::kInt8:
      std::abort();
  }
}
