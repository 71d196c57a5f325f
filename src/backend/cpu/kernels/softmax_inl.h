// Attention's softmax over one segment of keys, and the merging of segments.

// A lane past `visible` may hold anything, even another request's NaN, so it is selected away and
// never multiplied by zero. The result does not depend on how many such lanes there are.
inline SoftmaxPart softmax(std::span<float> scores, int visible, const float* key_scales,
                           const float* value_scales) {
  float* const row = scores.data();
  const int whole = visible / kLanes * kLanes;
  const auto last_lanes = hn::FirstN(kFloats, visible - whole);

  Floats largest = splat(-kInfinity);
  for (int at = 0; at < visible; at += kLanes) {
    Floats scaled = hn::Mul(load(row + at), load(key_scales + at));
    if (at == whole) scaled = hn::IfThenElse(last_lanes, scaled, splat(-kInfinity));
    store(scaled, row + at);
    largest = hn::Max(largest, scaled);
  }
  const float shift = max_of(largest);

  Floats sum = splat(0);
  int at = 0;
  for (; at < visible; at += kLanes) {
    const Floats weights = exp(hn::Sub(load(row + at), splat(shift)));
    sum = hn::Add(sum, weights);
    const Floats scaled = hn::Mul(weights, load(value_scales + at));
    store(at == whole ? hn::IfThenElse(last_lanes, scaled, splat(0)) : scaled, row + at);
  }
  for (; at < static_cast<int>(scores.size()); at += kLanes) store(splat(0), row + at);
  return {.max = shift, .sum = sum_of(sum)};
}

inline void blend(std::span<float> values, float own_weight, const float* other,
                  float other_weight) {
  for (size_t at = 0; at < values.size(); at += kLanes) {
    const Floats own = hn::Mul(load(values.data() + at), splat(own_weight));
    store(hn::MulAdd(load(other + at), splat(other_weight), own), values.data() + at);
  }
}
