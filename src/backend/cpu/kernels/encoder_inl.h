// What only encoders do to a row.

inline void layer_norm(std::span<const float> in, const float* gains, const float* biases,
                       float epsilon, float* out) {
  const size_t size = in.size();
  Floats sum = splat(0);
  for (size_t at = 0; at < size; at += kLanes) sum = hn::Add(sum, load_at(in, at));
  const float mean = sum_of(sum) / static_cast<float>(size);
  Floats squares = splat(0);
  for (size_t at = 0; at < size; at += kLanes) {
    const Floats centred = hn::Sub(load_at(in, at, mean), splat(mean));
    squares = hn::MulAdd(centred, centred, squares);
  }
  const Floats factor = splat(1 / std::sqrt(sum_of(squares) / static_cast<float>(size) + epsilon));
  for (size_t at = 0; at < size; at += kLanes) {
    const Floats normed = hn::Mul(hn::Sub(load_at(in, at), splat(mean)), factor);
    store_at(hn::MulAdd(normed, load_at({gains, size}, at), load_at({biases, size}, at)),
             {out, size}, at);
  }
}

// x * Phi(x), which is max(x, 0) - |x| * erfc(|x| / sqrt(2)) / 2. Formula 7.1.28 of Abramowitz and
// Stegun gives that erfc within 3e-7, and needs no exponential.
inline void exact_gelu(std::span<const float> in, float* out) {
  for (size_t at = 0; at < in.size(); at += kLanes) {
    const Floats x = load_at(in, at);
    // Beyond this the tail is nothing, and its power would overflow.
    const Floats size = hn::Min(hn::Abs(x), splat(12));
    const Floats z = hn::Mul(size, splat(0.707106781F));
    Floats sum = splat(0.0000430638F);
    for (const float term :
         {0.0002765672F, 0.0001520143F, 0.0092705272F, 0.0422820123F, 0.0705230784F, 1.0F}) {
      sum = hn::MulAdd(sum, z, splat(term));
    }
    for (int squaring = 0; squaring < 4; ++squaring) sum = hn::Mul(sum, sum);
    const Floats doubled = hn::Sub(hn::Add(x, hn::Abs(x)), hn::Div(size, sum));
    store_at(hn::Mul(doubled, splat(0.5F)), {out, in.size()}, at);
  }
}
