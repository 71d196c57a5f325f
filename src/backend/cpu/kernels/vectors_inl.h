// Types and helpers for the other kernels.

using FloatTag = hn::ScalableTag<float>;
using Floats = hn::Vec<FloatTag>;
template <class Element>
using TagOf = hn::Rebind<Element, FloatTag>;

constexpr FloatTag kFloats;
constexpr TagOf<int32_t> kInts;
constexpr int kLanes = hn::MaxLanes(kFloats);
constexpr float kInfinity = std::numeric_limits<float>::infinity();

HWY_INLINE Floats splat(float value) { return hn::Set(kFloats, value); }
HWY_INLINE Floats load(const float* from) { return hn::LoadU(kFloats, from); }
HWY_INLINE void store(Floats values, float* to) { hn::StoreU(values, kFloats, to); }
HWY_INLINE float sum_of(Floats values) { return hn::GetLane(hn::SumOfLanes(kFloats, values)); }
HWY_INLINE float max_of(Floats values) { return hn::GetLane(hn::MaxOfLanes(kFloats, values)); }

// A last, partial vector is filled up with `filler`.
HWY_INLINE Floats load_at(std::span<const float> values, size_t at, float filler = 0) {
  if (HWY_LIKELY(at + kLanes <= values.size())) return load(values.data() + at);
  float lanes[kLanes];
  for (size_t i = 0; i < kLanes; ++i) lanes[i] = at + i < values.size() ? values[at + i] : filler;
  return load(lanes);
}

HWY_INLINE void store_at(Floats vector, std::span<float> values, size_t at) {
  if (HWY_LIKELY(at + kLanes <= values.size())) return store(vector, values.data() + at);
  float lanes[kLanes];
  store(vector, lanes);
  std::memcpy(values.data() + at, lanes, (values.size() - at) * sizeof(float));
}

// For x up to 80, within two units in the last place. Below -60 it gives zero, so that no later
// product is subnormal, which is slow. NaN stays NaN.
HWY_INLINE Floats exp(Floats x) {
  // Adding 1.5 * 2^23 rounds to an integer and leaves it in the low bits.
  const Floats rounder = splat(0x1.8p23F);
  const Floats shifted = hn::MulAdd(x, splat(1.44269504F), rounder);
  const Floats twos = hn::Sub(shifted, rounder);
  // ln 2 in two parts, the first short enough for an exact product.
  Floats rest = hn::MulAdd(twos, splat(-0x1.62e4p-1F), x);
  rest = hn::MulAdd(twos, splat(-0x1.7f7d1cp-20F), rest);

  Floats series = splat(1.0F / 5040);
  for (const float term : {1.0F / 720, 1.0F / 120, 1.0F / 24, 1.0F / 6, 0.5F, 1.0F, 1.0F}) {
    series = hn::MulAdd(series, rest, splat(term));
  }
  constexpr TagOf<uint32_t> kBits;
  const auto exponent = hn::Add(hn::BitCast(kBits, shifted), hn::Set(kBits, 127));
  const Floats power = hn::BitCast(kFloats, hn::ShiftLeft<23>(exponent));
  return hn::IfThenZeroElse(hn::Lt(x, splat(-60)), hn::Mul(series, power));
}
