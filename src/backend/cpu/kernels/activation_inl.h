// Activation functions, and the kernel that applies one to a row.

HWY_INLINE Floats over_one_plus_exp(Floats numerator, Floats x) {
  return hn::Div(numerator, hn::Add(splat(1), exp(hn::Min(splat(80), hn::Sub(splat(0), x)))));
}

HWY_INLINE Floats sigmoid(Floats x) { return over_one_plus_exp(splat(1), x); }
HWY_INLINE Floats silu(Floats x) { return over_one_plus_exp(x, x); }

// 1 + tanh(y) is twice the sigmoid of 2y.
HWY_INLINE Floats gelu(Floats x) {
  const Floats slope = hn::MulAdd(hn::Mul(x, x), splat(0.0713548163F), splat(1.59576912F));
  return over_one_plus_exp(x, hn::Mul(x, slope));
}

HWY_INLINE Floats activated(Activation activation, Floats x) {
  switch (activation) {
    case Activation::kSilu:
      return silu(x);
    case Activation::kGelu:
      return gelu(x);
    case Activation::kSigmoid:
      return sigmoid(x);
    case Activation::kTanh:
      // The product keeps a soft cap from hiding what is not finite.
      return hn::MulAdd(x, splat(0), hn::Sub(over_one_plus_exp(splat(2), hn::Add(x, x)), splat(1)));
    case Activation::kSigmoidOfRoot:
      return sigmoid(hn::CopySign(hn::Sqrt(hn::Max(splat(1e-6F), hn::Abs(x))), x));
    case Activation::kNone:
      break;
  }
  return x;
}

inline void map_values(const ValueMap& given) {
  const ValueMap map = given;
  const size_t size = map.in.size();
  for (size_t at = 0; at < size; at += kLanes) {
    Floats values = hn::Mul(load_at(map.in, at), splat(map.norm_factor));
    if (map.gains != nullptr) values = hn::Mul(values, load_at({map.gains, size}, at));
    values = activated(map.activation, hn::Mul(values, splat(map.in_scale)));
    if (map.other != nullptr) values = hn::Mul(values, load_at({map.other, size}, at));
    values = hn::Mul(values, splat(map.scale));
    if (map.kept != 0) values = hn::MulAdd(load_at({map.out, size}, at), splat(map.kept), values);
    store_at(values, {map.out, size}, at);
  }
}
