// One token through a thin matrix, as an adapter has two.

// Memory serves the next token's adapter, or the next layer's, while this one is computed.
template <DType kDType>
HWY_INLINE void prefetch_ahead(const std::byte* array, ptrdiff_t vector) {
  __builtin_prefetch(array + vector * kLanes * size_of(kDType) + 2048);
}

template <DType kDType>
void project_down_as(const ThinMatrix& matrix, const float* in, float* out) {
  const int vectors = matrix.long_side / kLanes;
  for (int first = 0; first < matrix.rank; first += kRankMultiple) {
    Floats sums[kRankMultiple];
    for (Floats& sum : sums) sum = splat(0);
    ptrdiff_t at = ptrdiff_t{first} * vectors;
    for (int column = 0; column < matrix.long_side; column += kWidestVector) {
      for (int lane = 0; lane < kWidestVector; lane += kLanes) {
        const Floats values = load(in + column + lane);
#pragma GCC unroll 8
        for (int row = 0; row < kRankMultiple; ++row) {
          const ptrdiff_t vector = at + (row * kWidestVector + lane) / kLanes;
          if (lane == 0) prefetch_ahead<kDType>(matrix.values, vector);
          sums[row] = hn::MulAdd(widen<kDType>(matrix.values, vector), values, sums[row]);
        }
      }
      at += kRankMultiple * kWidestVector / kLanes;
    }
    for (int row = 0; row < kRankMultiple; ++row) out[first + row] = sum_of(sums[row]);
  }
}

template <DType kDType>
void project_up_as(const ThinMatrix& matrix, const float* in, float* out) {
  ptrdiff_t at = 0;
  for (int first = 0; first < matrix.rank; first += kRankMultiple) {
    Floats factors[kRankMultiple];
    for (int row = 0; row < kRankMultiple; ++row) factors[row] = splat(in[first + row]);
    for (int column = 0; column < matrix.long_side; column += kWidestVector) {
      for (int lane = 0; lane < kWidestVector; lane += kLanes) {
        Floats sum = first == 0 ? splat(0) : load(out + column + lane);
#pragma GCC unroll 8
        for (int row = 0; row < kRankMultiple; ++row) {
          const ptrdiff_t vector = at + (row * kWidestVector + lane) / kLanes;
          if (lane == 0) prefetch_ahead<kDType>(matrix.values, vector);
          sum = hn::MulAdd(widen<kDType>(matrix.values, vector), factors[row], sum);
        }
        store(sum, out + column + lane);
      }
      at += kRankMultiple * kWidestVector / kLanes;
    }
  }
}

inline void project_down(const ThinMatrix& matrix, const float* in, float* out) {
  if (matrix.dtype == DType::kFloat32) return project_down_as<DType::kFloat32>(matrix, in, out);
  project_down_as<DType::kFloat16>(matrix, in, out);
}

inline void project_up(const ThinMatrix& matrix, const float* in, float* out) {
  if (matrix.dtype == DType::kFloat32) return project_up_as<DType::kFloat32>(matrix, in, out);
  project_up_as<DType::kFloat16>(matrix, in, out);
}
