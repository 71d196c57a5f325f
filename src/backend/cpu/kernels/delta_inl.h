// The gated delta net's convolution and recurrence.

inline void convolve(const float* inputs, const float* filters, int taps, ptrdiff_t stride,
                     std::span<float> out) {
  for (ptrdiff_t at = 0; at < std::ssize(out); at += kLanes) {
    Floats sum = splat(0);
    for (int tap = 0; tap < taps; ++tap) {
      sum = hn::MulAdd(load(inputs + tap * stride + at), load(filters + tap * stride + at), sum);
    }
    store(silu(sum), out.data() + at);
  }
}

// The memory is read once for both the key and the query. What the query would recall from the
// updated memory follows from that and from the key's product with the query.
template <bool kPrefetch>
HWY_INLINE void delta_step(const DeltaTile& tile, ptrdiff_t token, int first_column) {
  const float* key = tile.keys + token * tile.stride;
  const float* query = tile.queries + token * tile.stride;
  float* values = tile.values + token * tile.stride + first_column;
  float* memory = tile.memory + first_column;
  const ptrdiff_t key_dim = tile.key_dim;

  Floats by_key[kPassVectors];
  Floats by_query[kPassVectors];
  for (int v = 0; v < kPassVectors; ++v) by_key[v] = by_query[v] = splat(0);
  for (ptrdiff_t i = 0; i < key_dim; ++i) {
    if (kPrefetch) {
      prefetch_row<DType::kFloat32>(reinterpret_cast<const std::byte*>(tile.upcoming), i);
    }
#pragma GCC unroll 4
    for (int v = 0; v < kPassVectors; ++v) {
      Floats row = load(memory + i * kTileColumns + v * kLanes);
      keep_in_register(row);
      by_key[v] = hn::MulAdd(splat(key[i]), row, by_key[v]);
      by_query[v] = hn::MulAdd(splat(query[i]), row, by_query[v]);
    }
  }

  const auto [decay, rate, key_scale, query_scale, key_dot_query] = tile.steps[token];
  Floats corrections[kPassVectors];
#pragma GCC unroll 4
  for (int v = 0; v < kPassVectors; ++v) {
    const Floats gap = hn::MulAdd(by_key[v], splat(-decay * key_scale), load(values + v * kLanes));
    corrections[v] = hn::Mul(gap, splat(rate * key_scale));
    const Floats recalled =
        hn::MulAdd(corrections[v], splat(key_dot_query), hn::Mul(by_query[v], splat(decay)));
    store(hn::Mul(recalled, splat(query_scale)), values + v * kLanes);
  }
#pragma GCC unroll 2
  for (ptrdiff_t i = 0; i < key_dim; ++i) {
    const Floats key_value = splat(key[i]);
#pragma GCC unroll 4
    for (int v = 0; v < kPassVectors; ++v) {
      float* row = memory + i * kTileColumns + v * kLanes;
      store(hn::MulAdd(key_value, corrections[v], hn::Mul(load(row), splat(decay))), row);
    }
  }
}

inline void delta_rule(const DeltaTile& tile) {
  for (int column = 0; column < kTileColumns; column += kPassVectors * kLanes) {
    delta_step<true>(tile, 0, column);
    for (ptrdiff_t token = 1; token < std::ssize(tile.steps); ++token) {
      delta_step<false>(tile, token, column);
    }
  }
}
