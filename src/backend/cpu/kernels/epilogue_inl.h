// The end of a linear layer: scales, bias, the gate and the residual.

HWY_INLINE Floats sums_at(const ScaledSums& sums, int token, int at) {
  const Floats scales = hn::Mul(load(sums.column_scales + at), splat(sums.token_scales[token]));
  const auto exact = hn::LoadU(kInts, sums.sums + token * kTileColumns + at);
  return hn::Mul(hn::ConvertTo(kFloats, exact), scales);
}

HWY_INLINE Floats sums_at(const float* sums, int token, int at) {
  return load(sums + token * kTileColumns + at);
}

inline void dequantize(const ScaledSums& sums, float* out) {
  for (int at = 0; at < kTileColumns; at += kLanes) store(sums_at(sums, 0, at), out + at);
}

template <bool kHasTerms, class Sums>
HWY_INLINE Floats biased(const Sums& sums, const LinearOutput& output, int token, int at) {
  constexpr int kHalf = kTileColumns / 2;
  Floats values = sums_at(sums, token, at);
  if (output.bias != nullptr) values = hn::Add(values, load(output.bias + at));
  if (!kHasTerms || output.terms[token] == nullptr) return values;
  return hn::Add(values, load(output.terms[token] + output.terms_at[at / kHalf] + at % kHalf));
}

template <Activation kGate, bool kHasTerms, class Sums>
HWY_INLINE void finish_tokens(const Sums sums, const LinearOutput output) {
  constexpr bool kGated = kGate != Activation::kNone;
  constexpr int kWidth = kGated ? kTileColumns / 2 : kTileColumns;
  for (int token = 0; token < output.tokens; ++token) {
    float* out = output.out + token * output.out_stride;
    for (int at = 0; at < kWidth; at += kLanes) {
      Floats values = biased<kHasTerms>(sums, output, token, at);
      if (kGated) {
        values =
            hn::Mul(activated(kGate, values), biased<kHasTerms>(sums, output, token, kWidth + at));
      }
      store(output.add_to_out ? hn::Add(values, load(out + at)) : values, out + at);
    }
  }
}

template <bool kHasTerms, class Sums>
HWY_INLINE void finish_gated(const Sums& sums, const LinearOutput& output) {
  using enum Activation;
  if (output.gate == kNone) return finish_tokens<kNone, kHasTerms>(sums, output);
  if (output.gate == kSilu) return finish_tokens<kSilu, kHasTerms>(sums, output);
  finish_tokens<kGelu, kHasTerms>(sums, output);
}

template <class Sums>
HWY_INLINE void finish_any(const Sums& sums, const LinearOutput& output) {
  if (output.terms == nullptr) return finish_gated<false>(sums, output);
  finish_gated<true>(sums, output);
}

inline void finish_linear(const float* sums, const LinearOutput& output) {
  finish_any(sums, output);
}

inline void finish_int8_linear(const ScaledSums& sums, const LinearOutput& output) {
  finish_any(sums, output);
}
