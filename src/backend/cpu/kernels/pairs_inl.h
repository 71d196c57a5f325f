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

class PairSums {
 public:
  HWY_INLINE PairSums() : first_(hn::Zero(kInts)), second_(hn::Zero(kInts)) {}

  // Left to itself, GCC regroups the sums and runs out of registers. Isa::kAvx512 includes VNNI,
  // but a target that the compiler's flags made the baseline also serves the other levels.
  HWY_INLINE void add(Pairs left, Pairs right) {
#if HWY_TARGET == HWY_AVX3 && HWY_STATIC_TARGET != HWY_AVX3
    asm("vpdpwssd %2, %1, %0" : "+v"(first_.raw) : "v"(left.raw), "v"(right.raw));
#elif HWY_TARGET == HWY_AVX2
    asm("vpaddd %1, %0, %0" : "+x"(first_.raw) : "x"(_mm256_madd_epi16(left.raw, right.raw)));
#else
    first_ = hn::ReorderWidenMulAccumulate(kInts, left, right, first_, second_);
#endif
  }

  HWY_INLINE Floats total() const {
    return hn::ConvertTo(kFloats, hn::RearrangeToOddPlusEven(first_, second_));
  }

 private:
  hn::Vec<TagOf<int32_t>> first_;
  hn::Vec<TagOf<int32_t>> second_;
};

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

class PairSums {
 public:
  void add(const Pairs& left, const Pairs& right) {
    for (size_t i = 0; i < left.size(); ++i) sums_[i / 2] += left[i] * right[i];
  }
  Floats total() const { return hn::ConvertTo(kFloats, hn::LoadU(kInts, sums_.data())); }

 private:
  std::array<int32_t, kLanes> sums_{};
};

#endif
