// The WeightReader of --load-format dummy. A random byte picks each value from 256 evenly spaced
// levels, which makes weights about as fast as memory can be filled.
#include <algorithm>
#include <array>
#include <cmath>
#include <cstring>
#include <utility>

#include "base/arithmetic.h"
#include "base/error.h"
#include "base/random.h"
#include "checkpoint/quantization_config.h"
#include "checkpoint/weight_reader.h"

namespace octavo {
namespace {

constexpr int kLevels = 256;
// The largest cached key or value that the dummy KV scales cover.
constexpr float kCacheRange = 32;

uint64_t seed_of(std::string_view name) {
  uint64_t seed = 0;
  for (const char c : name) seed = random_bits(seed, static_cast<uint8_t>(c));
  return seed;
}

// From -1 to 1.
float level_of(uint8_t index) { return (static_cast<float>(index) - 127.5F) / 127.5F; }

template <class Encode>
std::vector<std::byte> draw_values(uint64_t seed, size_t count, float peak, Encode encode) {
  using Stored = decltype(encode(peak));
  std::array<Stored, kLevels> levels{};
  for (int i = 0; i < kLevels; ++i) levels[i] = encode(peak * level_of(i));

  constexpr size_t kPerDraw = sizeof(uint64_t);
  std::vector<std::byte> bytes((count + kPerDraw) * sizeof(Stored));
  std::byte* out = bytes.data();
  for (size_t done = 0; done < count; done += kPerDraw) {
    uint64_t bits = random_bits(seed, done);
#pragma GCC unroll 8
    for (size_t i = 0; i < kPerDraw; ++i, bits >>= 8, out += sizeof(Stored)) {
      std::memcpy(out, &levels[bits % kLevels], sizeof(Stored));
    }
  }
  bytes.resize(count * sizeof(Stored));
  return bytes;
}

std::vector<std::byte> draw_values(uint64_t seed, size_t count, float peak, DType dtype) {
  if (dtype == DType::kBFloat16) return draw_values(seed, count, peak, to_bfloat16);
  if (dtype == DType::kFloat16) return draw_values(seed, count, peak, to_float16);
  if (dtype == DType::kFloat8) return draw_values(seed, count, peak, to_float8);
  if (dtype == DType::kFloat32) return draw_values(seed, count, peak, [](float x) { return x; });
  return draw_values(seed, count, peak, [](float x) { return static_cast<int8_t>(std::lrint(x)); });
}

class DummyWeights final : public WeightReader {
 public:
  DummyWeights(DType float_dtype, QuantizationConfig quantization)
      : float_dtype_(float_dtype), quantization_(std::move(quantization)) {}

  bool contains(const std::string& /*tensor_name*/) const override { return false; }

  QuantizedTensor matrix(const MatrixName& name, int rows, int columns) override {
    const LayerScheme* scheme =
        name.usually_float ? nullptr : quantization_.likely_scheme(name.module);
    QuantizedTensor tensor{.origin = fmt::format("dummy tensor '{}.weight'", name.module),
                           .dtype = scheme != nullptr ? scheme->dtype : float_dtype_,
                           .rows = rows,
                           .columns = columns};
    // A uniform spread with this peak has a deviation of 1 / sqrt(columns).
    float peak = std::sqrt(3.0F / static_cast<float>(columns));
    if (tensor.dtype == DType::kInt4) {
      tensor.skipped_columns = columns % 2;
      tensor.block_rows = 1;
      tensor.block_columns = scheme->group_columns > 0 ? scheme->group_columns : columns;
      tensor.scales.assign(rows * tensor.scales_per_row(), peak / 8);
      // In turn, so that the weights' mean is 0.
      for (size_t i = 0; i < tensor.scales.size(); ++i) tensor.zero_points.push_back(7 + i % 2);
      peak = 127;
    } else if (size_of(tensor.dtype) == 1) {
      const float stored_peak = tensor.dtype == DType::kInt8 ? 127 : kFloat8Max;
      attach_scales(peak / stored_peak, tensor);
      tensor.input_rounding = quantization_.input_rounding_of(tensor);
      peak = stored_peak;
    }
    tensor.buffer = std::make_shared<const std::vector<std::byte>>(
        draw_values(seed_of(name.module), rows * tensor.row_stride_bytes() / size_of(tensor.dtype),
                    peak, tensor.dtype));
    tensor.values = *tensor.buffer;
    return tensor;
  }

  std::vector<float> vector(const VectorName& name, int size) override {
    const uint64_t seed = seed_of(name.tensor);
    std::vector<float> values(size);
    for (int i = 0; i < size; ++i)
      values[i] = name.usual_value + 0.1F * level_of(random_bits(seed, i) % kLevels);
    return values;
  }

  std::vector<float> filters(const std::string& tensor_name, int channels, int taps) override {
    std::vector<float> values(static_cast<size_t>(channels) * taps);
    const auto bytes = draw_values(seed_of(tensor_name), values.size(), 1, DType::kFloat32);
    widen_to_float(DType::kFloat32, bytes, values);
    return values;
  }

  std::optional<KvScales> kv_scales(const std::string& /*attention*/, int kv_heads) override {
    if (!quantization_.fp8_kv_cache) return std::nullopt;
    const std::vector<float> scales(kv_heads, kCacheRange / kFloat8Max);
    return KvScales{.key = scales, .value = scales};
  }

  void skip(const std::string& /*module*/) override {}
  void check_all_read() const override {}
  uint64_t stored_bytes() const override { return 0; }

 private:
  void attach_scales(float scale, QuantizedTensor& tensor) const {
    const bool blocks = quantization_.block_rows > 0;
    tensor.block_rows = blocks ? quantization_.block_rows : 1;
    tensor.block_columns = blocks ? quantization_.block_columns : tensor.columns;
    const size_t down = divide_up(tensor.rows, tensor.block_rows);
    const size_t across = divide_up(tensor.columns, tensor.block_columns);
    tensor.scales.assign(down * across, scale);
  }

  DType float_dtype_;
  QuantizationConfig quantization_;
};

}  // namespace

std::unique_ptr<WeightReader> make_dummy_weights(DType float_dtype,
                                                 const QuantizationConfig& quantization) {
  return std::make_unique<DummyWeights>(float_dtype, quantization);
}

}  // namespace octavo
