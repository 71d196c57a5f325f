// The Highway operations that the kernels use, in plain C++ with 16 lanes. Highway's own emulation
// stops at four, so it could not show a kernel that assumes narrow vectors.
#pragma once

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <cstring>
#include <limits>
#include <numeric>

#include "base/number_formats.h"

#define HWY_INLINE inline
#define HWY_LIKELY(condition) (condition)

// The names are Highway's, and an int8 lane is a number and not a character.
// NOLINTBEGIN(readability-identifier-naming, bugprone-signed-char-misuse)
namespace hwy {
struct float16_t {
  uint16_t bits;
};
}  // namespace hwy

namespace hn {

inline constexpr size_t kCount = 16;

template <class T>
using Lanes = std::array<T, kCount>;
template <class T>
struct ScalableTag {
  using Lane = T;
};
template <class T, class Tag>
using Rebind = ScalableTag<T>;
template <class Tag>
using Vec = Lanes<typename Tag::Lane>;

template <class T, class Make>
Lanes<T> each(Make make) {
  Lanes<T> lanes{};
  for (size_t i = 0; i < kCount; ++i) lanes[i] = static_cast<T>(make(i));
  return lanes;
}

// clang-format off
template <class Tag> constexpr size_t MaxLanes(Tag) { return kCount; }
template <class T, class U> auto Set(ScalableTag<T>, U value) { return each<T>([=](size_t) { return value; }); }
template <class T> auto Iota(ScalableTag<T>, T first) { return each<T>([=](size_t i) { return first + i; }); }
template <class T> auto LoadU(ScalableTag<T>, const T* from) { return each<T>([=](size_t i) { return from[i]; }); }
template <class T> void StoreU(Lanes<T> v, ScalableTag<T>, T* to) { std::ranges::copy(v, to); }
template <class T> T GetLane(Lanes<T> v) { return v[0]; }
template <class T, class U> auto BitCast(ScalableTag<T>, Lanes<U> v) { return std::bit_cast<Lanes<T>>(v); }

template <class T> auto Add(Lanes<T> a, Lanes<T> b) { return each<T>([&](size_t i) { return a[i] + b[i]; }); }
template <class T> auto Sub(Lanes<T> a, Lanes<T> b) { return each<T>([&](size_t i) { return a[i] - b[i]; }); }
template <class T> auto Mul(Lanes<T> a, Lanes<T> b) { return each<T>([&](size_t i) { return a[i] * b[i]; }); }
template <class T> auto Div(Lanes<T> a, Lanes<T> b) { return each<T>([&](size_t i) { return a[i] / b[i]; }); }
template <class T> auto And(Lanes<T> a, Lanes<T> b) { return each<T>([&](size_t i) { return a[i] & b[i]; }); }
template <class T> auto Xor(Lanes<T> a, Lanes<T> b) { return each<T>([&](size_t i) { return a[i] ^ b[i]; }); }
// As on x86, a NaN on either side gives the second.
template <class T> auto Min(Lanes<T> a, Lanes<T> b) { return each<T>([&](size_t i) { return a[i] < b[i] ? a[i] : b[i]; }); }
template <class T> auto Max(Lanes<T> a, Lanes<T> b) { return each<T>([&](size_t i) { return a[i] > b[i] ? a[i] : b[i]; }); }
template <class T> auto Lt(Lanes<T> a, Lanes<T> b) { return each<bool>([&](size_t i) { return a[i] < b[i]; }); }
template <class T> auto Gt(Lanes<T> a, Lanes<T> b) { return Lt(b, a); }
template <class T> auto Abs(Lanes<T> v) { return each<T>([&](size_t i) { return std::abs(v[i]); }); }
template <class T> auto Sqrt(Lanes<T> v) { return each<T>([&](size_t i) { return std::sqrt(v[i]); }); }
template <class T> auto CopySign(Lanes<T> a, Lanes<T> b) { return each<T>([&](size_t i) { return std::copysign(a[i], b[i]); }); }
template <class T> auto MulAdd(Lanes<T> a, Lanes<T> b, Lanes<T> c) { return each<T>([&](size_t i) { return std::fma(a[i], b[i], c[i]); }); }
template <int kBits, class T> auto ShiftLeft(Lanes<T> v) { return each<T>([&](size_t i) { return v[i] << kBits; }); }

template <class Tag> auto FirstN(Tag, size_t count) { return each<bool>([=](size_t i) { return i < count; }); }
template <class T> auto IfThenElse(Lanes<bool> mask, Lanes<T> a, Lanes<T> b) { return each<T>([&](size_t i) { return mask[i] ? a[i] : b[i]; }); }
template <class T> auto IfThenZeroElse(Lanes<bool> mask, Lanes<T> v) { return IfThenElse(mask, Lanes<T>{}, v); }
template <class Tag> size_t CountTrue(Tag, Lanes<bool> mask) { return std::ranges::count(mask, true); }
template <class Tag> bool AllFalse(Tag tag, Lanes<bool> mask) { return CountTrue(tag, mask) == 0; }
template <class Tag> ptrdiff_t FindFirstTrue(Tag, Lanes<bool> mask) { return std::ranges::find(mask, true) - mask.begin(); }

template <class T> auto SumOfLanes(ScalableTag<T> tag, Lanes<T> v) { return Set(tag, std::accumulate(v.begin(), v.end(), T{})); }
template <class T> auto MaxOfLanes(ScalableTag<T> tag, Lanes<T> v) { return Set(tag, std::ranges::max(v)); }
template <class Tag> auto IndicesFromVec(Tag, Lanes<int32_t> indices) { return indices; }
template <class T> auto TableLookupLanes(Lanes<T> v, Lanes<int32_t> indices) { return each<T>([&](size_t i) { return v[indices[i]]; }); }

template <class T, class U> auto ConvertTo(ScalableTag<T>, Lanes<U> v) { return each<T>([&](size_t i) { return v[i]; }); }
template <class T, class U> auto PromoteTo(ScalableTag<T> tag, Lanes<U> v) { return ConvertTo(tag, v); }
// clang-format on

inline auto Or(Lanes<float> a, Lanes<float> b) {
  return each<float>([&](size_t i) {
    return std::bit_cast<float>(std::bit_cast<uint32_t>(a[i]) | std::bit_cast<uint32_t>(b[i]));
  });
}

inline auto PromoteTo(ScalableTag<float> /*tag*/, Lanes<hwy::float16_t> v) {
  return each<float>([&](size_t i) { return octavo::from_float16(v[i].bits); });
}

inline auto DemoteTo(ScalableTag<hwy::float16_t> /*tag*/, Lanes<float> v) {
  return each<hwy::float16_t>([&](size_t i) { return hwy::float16_t{octavo::to_float16(v[i])}; });
}

template <class T>
auto DemoteTo(ScalableTag<T> /*tag*/, Lanes<int32_t> v) {
  using Limits = std::numeric_limits<T>;
  return each<T>([&](size_t i) { return std::clamp<int>(v[i], Limits::min(), Limits::max()); });
}

}  // namespace hn
// NOLINTEND(readability-identifier-naming, bugprone-signed-char-misuse)
