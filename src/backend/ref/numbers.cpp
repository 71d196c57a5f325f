#include "backend/ref/numbers.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <numbers>
#include <numeric>

#include "base/arithmetic.h"
#include "ops/numerics.h"

namespace octavo::ref {
namespace {

float rounded_value(float value, DType dtype, float scale) {
  switch (dtype) {
    case DType::kFloat32:
      return value;
    case DType::kFloat16:
      return from_float16(to_float16(value));
    case DType::kBFloat16:
      return from_bfloat16(to_bfloat16(value));
    case DType::kFloat8:
      return from_float8(to_float8(value / scale)) * scale;
    case DType::kInt8:
    case DType::kInt4:
      break;
  }
  return std::clamp(std::rint(value / scale), -128.0F, 127.0F) * scale;
}

}  // namespace

double dot(std::span<const float> a, std::span<const float> b) {
  double sum = 0;
  for (size_t i = 0; i < a.size(); ++i) sum += double{a[i]} * b[i];
  return sum;
}

double sigmoid(double x) { return 1 / (1 + std::exp(-x)); }

double silu(double x) { return x * sigmoid(x); }

double activated(Activation activation, double x) {
  switch (activation) {
    case Activation::kSilu:
      return silu(x);
    case Activation::kGelu:
      return x / 2 * (1 + std::tanh(std::sqrt(2 / std::numbers::pi) * (x + 0.044715 * x * x * x)));
    case Activation::kSigmoid:
      return sigmoid(x);
    case Activation::kTanh:
      return std::tanh(x);
    case Activation::kSigmoidOfRoot:
      return sigmoid(std::copysign(std::sqrt(std::max(std::abs(x), 1e-6)), x));
    case Activation::kNone:
      break;
  }
  return x;
}

Row turned(Row head, const Row& angles) {
  const size_t pairs = angles.size() / 2;
  for (size_t i = 0; i < pairs; ++i) {
    const double a = head[i];
    const double b = head[pairs + i];
    head[i] = static_cast<float>(a * angles[i] - b * angles[pairs + i]);
    head[pairs + i] = static_cast<float>(b * angles[i] + a * angles[pairs + i]);
  }
  return head;
}

Row normalized(Row row, const std::optional<RmsNorm>& norm) {
  if (!norm) return row;
  const double rms = std::sqrt(dot(row, row) / static_cast<double>(row.size()) + norm->epsilon);
  for (size_t i = 0; i < row.size(); ++i)
    row[i] = static_cast<float>(row[i] / rms * norm->gains[i]);
  return row;
}

Row rotated(Row row, int width) {
  const auto size = static_cast<size_t>(width);
  row.resize(round_up(row.size(), size));
  Row out(row.size());
  for (size_t i = 0; i < row.size(); ++i) {
    const size_t block = i - i % size;
    double sum = 0;
    for (size_t j = 0; j < size; ++j) {
      sum += std::popcount(i & j) % 2 == 0 ? row[block + j] : -row[block + j];
    }
    out[i] = static_cast<float>(sum / std::sqrt(width));
  }
  return out;
}

Row rounded(Row row, DType dtype, std::optional<float> fp8_scale) {
  float largest = 0;
  for (const float value : row) largest = std::max(largest, std::abs(value));
  if (largest == 0) return row;
  const float scale =
      dtype == DType::kFloat8 ? fp8_scale.value_or(largest / kFloat8Max) : largest / 127;
  for (float& value : row) {
    value = std::isfinite(value) ? rounded_value(value, dtype, scale) : std::nanf("");
  }
  return row;
}

Row rounded(Row row, const InputRounding& rounding) {
  const size_t width = rounding.group_columns > 0 ? rounding.group_columns : row.size();
  for (size_t first = 0; first < row.size(); first += width) {
    const auto group = std::span(row).subspan(first, std::min(width, row.size() - first));
    float largest = 0;
    for (const float value : group) largest = std::max(largest, std::abs(value));
    const float scale =
        rounding.static_scale.value_or(largest / dynamic_input_range(rounding.dtype));
    if (scale == 0) continue;
    for (float& value : group) {
      value = std::isfinite(value) ? rounded_value(value, rounding.dtype, scale) : std::nanf("");
    }
  }
  return row;
}

std::vector<int> ranking(const Row& values) {
  std::vector<int> order(values.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::sort(order, {}, [&](int index) { return std::pair(-values[index], index); });
  return order;
}

bool all_finite(const Row& values) {
  return std::ranges::all_of(values, [](float value) { return std::isfinite(value); });
}

}  // namespace octavo::ref
