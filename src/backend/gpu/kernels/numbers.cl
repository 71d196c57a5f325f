// Number formats, and functions of one value.

FUNCTION int groups_of(int count, int size) { return (count + size - 1) / size; }

FUNCTION float sigmoid(float x) { return 1.0f / (1.0f + exp(-x)); }

FUNCTION float silu(float x) { return x * sigmoid(x); }

// 1 + tanh(y) is twice the sigmoid of 2y.
FUNCTION float gelu(float x) { return x * sigmoid(x * fma(x * x, 0.0713548163f, 1.59576912f)); }

FUNCTION float activated(int activation, float x) {
  if (activation == kSiluActivation) return silu(x);
  if (activation == kGeluActivation) return gelu(x);
  if (activation == kSigmoidActivation) return sigmoid(x);
  // The product keeps a soft cap from hiding what is not finite.
  if (activation == kTanhActivation) return fma(x, 0.0f, 2.0f * sigmoid(2.0f * x) - 1.0f);
  if (activation != kRootActivation) return x;
  const float root = sqrt(fmax(fabs(x), 1e-6f));
  return sigmoid(x < 0.0f ? -root : root);
}

// As integers, magnitudes keep their order, and infinity and NaN are the largest.
FUNCTION u32 magnitude_bits(float value) { return bits_of(value) & 0x7FFFFFFFu; }

FUNCTION bool is_finite(float value) { return magnitude_bits(value) < 0x7F800000u; }

// An integer with the order of the values, which is never 0. NaN counts as infinity.
FUNCTION u32 rank_key(float value) {
  const u32 magnitude = magnitude_bits(value);
  if (magnitude > 0x7F800000u) return 0xFF800000u;
  return value < 0.0f ? 0x80000000u - magnitude : 0x80000000u + magnitude;
}

FUNCTION float value_of_key(u32 key) {
  return key < 0x80000000u ? -float_of(0x80000000u - key) : float_of(key - 0x80000000u);
}

FUNCTION int format_bytes(int format) {
  return format == kFormatFloat32 ? 4 : format >= kFormatFloat8 ? 1 : 2;
}

// E4M3 has 8 steps from one power of two to the next, and saturates.
FUNCTION float nearest_float8(float value) {
  const float magnitude = fmin(fabs(value), 448.0f);
  const u32 power = max(bits_of(magnitude) >> 23, 127u - 6u);
  const float steps = rint(magnitude * float_of((254u + 3u - power) << 23));
  return copysign(steps * float_of((power - 3u) << 23), value);
}

FUNCTION u32 float8_code(float value) {
  const float magnitude = fabs(nearest_float8(value));
  const u32 code =
      magnitude < 0.015625f ? (u32)(magnitude * 512.0f) : (bits_of(magnitude) >> 20) - (120u << 3);
  return code | (bits_of(value) >> 31 << 7);
}

// What values are multiplied by to become int8 codes, or 0 if that cannot be done.
FUNCTION float int8_factor(float largest) {
  const float factor = 127.0f / largest;
  return is_finite(largest) && is_finite(factor) ? factor : 0.0f;
}

FUNCTION u32 int8_code(float value, float factor) {
  return factor == 0.0f ? 0u : (u32)(int)rint(value * factor) & 0xFFu;
}

FUNCTION void put_four(float4 values, float* out) {
  out[0] = values.x;
  out[1] = values.y;
  out[2] = values.z;
  out[3] = values.w;
}

FUNCTION void widen_16_bits(u32 low, u32 high, int format, float* out) {
  put_four(format == kFormatFloat16
               ? widen_halves(low, high)
               : four_floats(float_of(low << 16), float_of(low & 0xFFFF0000u),
                             float_of(high << 16), float_of(high & 0xFFFF0000u)),
           out);
}

// Bytes 0 and 2 as halves of 1/256 their value. A device may flush subnormal floats, but no halves.
FUNCTION u32 float8_as_halves(u32 word) {
  return (word & 0x007F007Fu) << 7 | (word & 0x00800080u) << 8;
}

FUNCTION void widen_float8(u32 word, float* out) {
  const float4 values = widen_halves(float8_as_halves(word), float8_as_halves(word >> 8));
  put_four(four_floats(values.x * 256.0f, values.z * 256.0f, values.y * 256.0f, values.w * 256.0f),
           out);
}

FUNCTION void widen_int8(u32 word, float* out) {
  UNROLL for (int i = 0; i < 4; ++i) out[i] = (float)((int)(word << (24 - 8 * i)) >> 24);
}

// A unit of a format that matrices have.
FUNCTION void load_wide_unit(GLOBAL const uint4* units, size_t unit, int format, float* out) {
  if (format == kFormatFloat32) {
    UNROLL for (int i = 0; i < 4; ++i) {
      put_four(((GLOBAL const float4*)units)[4 * unit + i], out + 4 * i);
    }
    return;
  }
  UNROLL for (int i = 0; i < 2; ++i) {
    const uint4 words = units[2 * unit + i];
    widen_16_bits(words.x, words.y, format, out + 8 * i);
    widen_16_bits(words.z, words.w, format, out + 8 * i + 4);
  }
}

// A unit of a format that the cache has.
FUNCTION void load_cached_unit(GLOBAL const uint4* units, int unit, int format, float* out) {
  if (format < kFormatFloat8) {
    load_wide_unit(units, unit, format == kFormatFloat32 ? kFormatFloat32 : kFormatFloat16, out);
    return;
  }
  const uint4 loaded = units[unit];
  const u32 words[4] = {loaded.x, loaded.y, loaded.z, loaded.w};
  if (format == kFormatFloat8) {
    UNROLL for (int i = 0; i < 4; ++i) widen_float8(words[i], out + 4 * i);
  } else {
    UNROLL for (int i = 0; i < 4; ++i) widen_int8(words[i], out + 4 * i);
  }
}
