// Rotation and rounding. Every lane count gives the same bits.

// The butterflies between lanes kDistance apart, and all those further apart.
template <int kDistance>
HWY_INLINE Floats butterflies_within(Floats values) {
  if constexpr (kDistance >= kLanes) {
    return values;
  } else {
    const auto lanes = hn::Iota(kInts, 0);
    const auto distance = hn::Set(kInts, kDistance);
    const Floats partners =
        hn::TableLookupLanes(values, hn::IndicesFromVec(kFloats, hn::Xor(lanes, distance)));
    const Floats is_second = hn::ConvertTo(kFloats, hn::And(lanes, distance));
    const Floats signs = hn::MulAdd(is_second, splat(-2.0F / kDistance), splat(1));
    return butterflies_within<2 * kDistance>(hn::MulAdd(values, signs, partners));
  }
}

HWY_INLINE void butterfly(Floats& first, Floats& second) {
  const Floats sum = hn::Add(first, second);
  second = hn::Sub(first, second);
  first = sum;
}

inline void rotate(std::span<float> values, int width) {
  constexpr int kVectors = kTileColumns / kLanes;
  const Floats factor = splat(1 / std::sqrt(static_cast<float>(width)));
  float* const end = values.data() + values.size();

  for (float* tile = values.data(); tile != end; tile += kTileColumns) {
    Floats v[kVectors];
    for (int i = 0; i < kVectors; ++i) {
      v[i] = butterflies_within<1>(hn::Mul(load(tile + i * kLanes), factor));
    }
#pragma GCC unroll 5
    for (int distance = 1; distance < kVectors; distance *= 2) {
      for (int i = 0; i < kVectors; ++i) {
        if ((i & distance) == 0) butterfly(v[i], v[i | distance]);
      }
    }
    for (int i = 0; i < kVectors; ++i) store(v[i], tile + i * kLanes);
  }
  for (int distance = kTileColumns; distance < width; distance *= 2) {
    for (float* block = values.data(); block != end; block += 2 * distance) {
      for (float* at = block; at != block + distance; at += kLanes) {
        Floats first = load(at);
        Floats second = load(at + distance);
        butterfly(first, second);
        store(first, at);
        store(second, at + distance);
      }
    }
  }
}

// To nearest, ties to even, for magnitudes below 2^22.
HWY_INLINE auto round_to_int(Floats values) {
  const Floats rounder = splat(0x1.8p23F);
  return hn::Sub(hn::BitCast(kInts, hn::Add(values, rounder)), hn::BitCast(kInts, rounder));
}

template <class Code>
HWY_INLINE Quantized quantize_to(std::span<const float> values, float range, Code* codes) {
  // As integers, magnitudes keep their order, and infinity and NaN are the largest.
  auto largest_bits = hn::Set(kInts, 0);
  for (size_t at = 0; at < values.size(); at += kLanes) {
    largest_bits = hn::Max(largest_bits, hn::BitCast(kInts, hn::Abs(load(values.data() + at))));
  }
  const float largest = hn::GetLane(hn::BitCast(kFloats, hn::MaxOfLanes(kInts, largest_bits)));
  const float inverse = range / largest;
  if (!std::isfinite(largest) || !std::isfinite(inverse)) {
    std::fill_n(codes, values.size(), 0);
    return {.scale = std::isfinite(largest) ? 0 : std::nanf(""), .code_sum = 0};
  }

  constexpr TagOf<Code> kCodes;
  auto sum = hn::Set(kInts, 0);
  for (size_t at = 0; at < values.size(); at += kLanes) {
    const auto rounded = round_to_int(hn::Mul(load(values.data() + at), splat(inverse)));
    hn::StoreU(hn::DemoteTo(kCodes, rounded), kCodes, codes + at);
    sum = hn::Add(sum, rounded);
  }
  return {.scale = largest / range, .code_sum = hn::GetLane(hn::SumOfLanes(kInts, sum))};
}

inline Quantized quantize(std::span<const float> values, int8_t* codes) {
  return quantize_to(values, 127, codes);
}

inline float quantize_wide(std::span<const float> values, int16_t* codes) {
  constexpr size_t kFullRangeDepth = INT32_MAX / INT16_MAX / 127;
  const size_t range =
      values.size() <= kFullRangeDepth ? INT16_MAX : INT32_MAX / 127 / values.size();
  return quantize_to(values, static_cast<float>(range), codes).scale;
}

inline void to_float16(std::span<const float> values, uint16_t* out) {
  if constexpr (kLanes == 1) {
    // Highway's scalar target cuts bits off instead of rounding.
    for (const float value : values) *out++ = octavo::to_float16(value);
    return;
  }
  constexpr TagOf<uint16_t> kBits;
  for (size_t at = 0; at < values.size(); at += kLanes) {
    const Floats limited =
        hn::Min(hn::Max(load(values.data() + at), splat(-kFloat16Max)), splat(kFloat16Max));
    hn::StoreU(hn::BitCast(kBits, hn::DemoteTo(TagOf<hwy::float16_t>(), limited)), kBits, out + at);
  }
}
