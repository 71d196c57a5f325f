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

template <class Sums>
HWY_INLINE Floats biased(const Sums& sums, const float* bias, int token, int at) {
  const Floats values = sums_at(sums, token, at);
  return bias == nullptr ? values : hn::Add(values, load(bias + at));
}

template <Activation kGate, class Sums>
HWY_INLINE void finish_tokens(const Sums sums, const LinearOutput output) {
  constexpr bool kGated = kGate != Activation::kNone;
  constexpr int kWidth = kGated ? kTileColumns / 2 : kTileColumns;
  for (int token = 0; token < output.tokens; ++token) {
    float* out = output.out + token * output.out_stride;
    for (int at = 0; at < kWidth; at += kLanes) {
      Floats values = biased(sums, output.bias, token, at);
      if (kGated)
        values = hn::Mul(activated(kGate, values), biased(sums, output.bias, token, kWidth + at));
      store(output.add_to_out ? hn::Add(values, load(out + at)) : values, out + at);
    }
  }
}

template <class Sums>
HWY_INLINE void finish_any(const Sums& sums, const LinearOutput& output) {
  if (output.gate == Activation::kNone) return finish_tokens<Activation::kNone>(sums, output);
  if (output.gate == Activation::kSilu) return finish_tokens<Activation::kSilu>(sums, output);
  finish_tokens<Activation::kGelu>(sums, output);
}

inline void finish_linear(const float* sums, const LinearOutput& output) {
  finish_any(sums, output);
}

inline void finish_int8_linear(const ScaledSums& sums, const LinearOutput& output) {
  finish_any(sums, output);
}
