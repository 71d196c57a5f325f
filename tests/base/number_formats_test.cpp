#include "base/number_formats.h"

#include <gtest/gtest.h>

#include <cmath>

namespace octavo {
namespace {

// The value of a code, from the format's definition.
double defined_value(int code, int mantissa_bits, int bias) {
  const int exponent = code >> mantissa_bits;
  const double fraction = std::ldexp(code & ((1 << mantissa_bits) - 1), -mantissa_bits);
  return exponent == 0 ? std::ldexp(fraction, 1 - bias) : std::ldexp(1 + fraction, exponent - bias);
}

template <class Widen, class Narrow>
void check_every_code(Widen widen, Narrow narrow, int largest, int sign, int mantissa_bits,
                      int bias) {
  for (int code = 0; code <= largest; ++code) {
    const float value = widen(code);
    ASSERT_EQ(value, defined_value(code, mantissa_bits, bias)) << code;
    ASSERT_EQ(widen(code | sign), -value);
    ASSERT_EQ(narrow(value), code);
    ASSERT_EQ(narrow(-value), code | sign);
    if (code == largest) break;
    const auto tie = static_cast<float>((double{value} + widen(code + 1)) / 2);
    ASSERT_EQ(narrow(tie), code + code % 2);
    ASSERT_EQ(narrow(std::nextafter(tie, 0.0F)), code);
    ASSERT_EQ(narrow(std::nextafter(tie, INFINITY)), code + 1);
  }
  EXPECT_TRUE(std::isnan(widen(narrow(NAN))));
}

TEST(NumberFormats, Float8IsE4M3Fn) {
  check_every_code(from_float8, to_float8, 0x7E, 0x80, 3, 7);
  EXPECT_EQ(from_float8(0x7E), 448);
  EXPECT_TRUE(std::isnan(from_float8(0xFF)));
  EXPECT_EQ(to_float8(-INFINITY), 0xFE);
}

TEST(NumberFormats, Float16) {
  check_every_code(from_float16, to_float16, 0x7BFF, 0x8000, 10, 15);
  EXPECT_EQ(from_float16(0xFC00), -INFINITY);
  EXPECT_EQ(to_float16(1e9F), 0x7BFF);
}

TEST(NumberFormats, BFloat16) {
  check_every_code(from_bfloat16, to_bfloat16, 0x7F7F, 0x8000, 7, 127);
}

}  // namespace
}  // namespace octavo
