// Sums of products of 16-bit pairs, one pair in each 32-bit lane.

#if defined(HWY_TARGET) && HWY_TARGET != HWY_SCALAR

constexpr hn::Repartition<int16_t, FloatTag> kPairs;
using Pairs = hn::Vec<decltype(kPairs)>;

HWY_INLINE Pairs widen_pairs(const int8_t* codes) {
  return hn::PromoteTo(kPairs, hn::LoadU(hn::Rebind<int8_t, decltype(kPairs)>(), codes));
}

HWY_INLINE Pairs splat_pair(const int16_t* pair) {
  int32_t both = 0;
  std::memcpy(&both, pair, sizeof both);
  return hn::BitCast(kPairs, hn::Set(kInts, both));
}

// Sums are bare vectors, since GCC keeps an array of structs in memory.
using PairSums = hn::Vec<TagOf<int32_t>>;

HWY_INLINE PairSums no_sums() { return hn::Zero(kInts); }

// Left to itself, GCC regroups the sums and runs out of registers. Isa::kAvx512 includes VNNI, but
// a target that the compiler's flags made the baseline also serves the other levels.
HWY_INLINE PairSums add_products(PairSums sums, Pairs left, Pairs right) {
#if HWY_TARGET == HWY_AVX3 && HWY_STATIC_TARGET != HWY_AVX3
  auto raw = sums.raw;
  asm("vpdpwssd %2, %1, %0" : "+v"(raw) : "v"(left.raw), "v"(right.raw));
  return PairSums{raw};
#elif HWY_TARGET == HWY_AVX2
  auto raw = sums.raw;
  asm("vpaddd %1, %0, %0" : "+x"(raw) : "x"(_mm256_madd_epi16(left.raw, right.raw)));
  return PairSums{raw};
#else
  PairSums second = no_sums();
  const PairSums first = hn::ReorderWidenMulAccumulate(kInts, left, right, no_sums(), second);
  return hn::Add(sums, hn::RearrangeToOddPlusEven(first, second));
#endif
}

HWY_INLINE Floats total_of(PairSums sums) { return hn::ConvertTo(kFloats, sums); }

#else

// Where a vector cannot be cut into narrower lanes.
using Pairs = std::array<int16_t, 2 * kLanes>;

inline Pairs widen_pairs(const int8_t* codes) {
  Pairs pairs;
  std::copy_n(codes, pairs.size(), pairs.begin());
  return pairs;
}

inline Pairs splat_pair(const int16_t* pair) {
  Pairs pairs;
  for (size_t i = 0; i < pairs.size(); ++i) pairs[i] = pair[i % 2];
  return pairs;
}

using PairSums = std::array<int32_t, kLanes>;

inline PairSums no_sums() { return {}; }

inline PairSums add_products(PairSums sums, const Pairs& left, const Pairs& right) {
  for (size_t i = 0; i < left.size(); ++i) sums[i / 2] += left[i] * right[i];
  return sums;
}

inline Floats total_of(const PairSums& sums) {
  return hn::ConvertTo(kFloats, hn::LoadU(kInts, sums.data()));
}

#endif
