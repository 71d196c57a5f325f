#include "checkpoint/checkpoint_writer.h"

#include <algorithm>
#include <utility>

#include "base/arithmetic.h"

namespace octavo {

float round_to(DType dtype, float value) {
  if (dtype == DType::kBFloat16) return from_bfloat16(to_bfloat16(value));
  return dtype == DType::kFloat16 ? from_float16(to_float16(value)) : value;
}

std::vector<std::byte> narrowed(DType dtype, std::span<const float> values) {
  const auto copy_of = [](auto bytes) {
    return std::vector<std::byte>(bytes.begin(), bytes.end());
  };
  if (dtype == DType::kFloat32) return copy_of(std::as_bytes(values));
  std::vector<uint16_t> bits(values.size());
  std::ranges::transform(values, bits.begin(), dtype == DType::kFloat16 ? to_float16 : to_bfloat16);
  return copy_of(std::as_bytes(std::span(bits)));
}

CheckpointWriter::CheckpointWriter(const std::filesystem::path& folder, CheckpointFormat format)
    : format_(std::move(format)), tensors_(folder) {}

// Transformers refuses a Quark scale of any other shape.
std::vector<uint64_t> CheckpointWriter::scalar_shape() const {
  return std::vector<uint64_t>(is_quark() ? 0 : 1, 1);
}

std::vector<uint64_t> CheckpointWriter::scale_shape(const QuantizedTensor& tensor) const {
  if (!format_.scheme.per_channel && !format_.scheme.block) return scalar_shape();
  const uint64_t down = divide_up(tensor.rows, tensor.block_rows);
  const uint64_t across = divide_up(tensor.columns, tensor.block_columns);
  if (format_.scheme.per_channel && is_quark()) return {down};
  return {down, across};
}

void CheckpointWriter::add_matrix(const std::string& module, const QuantizedTensor& tensor) {
  if (!tensor.zero_points.empty()) return add_packed(module, tensor);
  tensors_.add(format_.names.stored(module + ".weight"), tensor.dtype,
               {static_cast<uint64_t>(tensor.rows), static_cast<uint64_t>(tensor.columns)},
               tensor.values);
  if (!tensor.scales.empty()) add_scales(module, tensor, scale_shape(tensor), tensor.scales);
}

void CheckpointWriter::add_packed(const std::string& module, const QuantizedTensor& tensor) {
  const auto rows = static_cast<uint64_t>(tensor.rows);
  tensors_.add(format_.names.stored(module + ".weight_packed"), "I32",
               {rows, tensor.row_stride_bytes() / sizeof(int32_t)}, tensor.values);
  add_floats(module + ".weight_scale", {rows, tensor.scales_per_row()}, tensor.scales);
  add_integers(module + ".weight_shape", std::vector<int64_t>{tensor.rows, tensor.columns});
}

void CheckpointWriter::add_stack(const std::string& tensor_name,
                                 std::span<const QuantizedTensor> matrices, uint64_t parts) {
  std::vector<std::byte> values;
  std::vector<float> scales;
  for (const QuantizedTensor& matrix : matrices) {
    values.insert(values.end(), matrix.values.begin(), matrix.values.end());
    scales.insert(scales.end(), matrix.scales.begin(), matrix.scales.end());
    matrix.drop_pages(0, matrix.rows);
  }
  const QuantizedTensor& first = matrices.front();
  const uint64_t experts = matrices.size() / parts;
  tensors_.add(format_.names.stored(tensor_name), first.dtype,
               {experts, parts * first.rows, static_cast<uint64_t>(first.columns)}, values);
  if (scales.empty()) return;
  std::vector<uint64_t> shape = scale_shape(first);
  if (shape.empty()) shape = {1};
  shape.front() *= parts;
  shape.insert(shape.begin(), experts);
  add_scales(without_weight(tensor_name), first, shape, scales);
}

void CheckpointWriter::add_scales(const std::string& module, const QuantizedTensor& tensor,
                                  const std::vector<uint64_t>& shape,
                                  std::span<const float> scales) {
  add_floats(module + ".weight_scale", shape, scales);
  if (tensor.input_scale) {
    add_floats(module + ".input_scale", scalar_shape(), {&*tensor.input_scale, 1});
  }
  // Without these zeros Transformers loads the model, and then computes garbage.
  if (is_quark() && tensor.dtype == DType::kInt8) {
    tensors_.add(format_.names.stored(module + ".weight_zero_point"), DType::kInt8, shape,
                 std::vector<std::byte>(scales.size()));
  }
}

void CheckpointWriter::add_vector(const std::string& tensor_name, std::span<const float> values) {
  add_floats(tensor_name, {values.size()}, values);
}

void CheckpointWriter::add_filters(const std::string& tensor_name, std::span<const float> values,
                                   int taps) {
  add_floats(tensor_name, {values.size() / taps, 1, static_cast<uint64_t>(taps)}, values);
}

void CheckpointWriter::add_integers(const std::string& tensor_name,
                                    std::span<const int64_t> values) {
  tensors_.add(format_.names.stored(tensor_name), "I64", {values.size()}, std::as_bytes(values));
}

void CheckpointWriter::copy(const std::string& stored_name, const StoredTensor& tensor) {
  tensors_.add(stored_name, tensor.dtype_name, tensor.shape, tensor.bytes);
  tensor.file->drop_pages(tensor.bytes);
}

void CheckpointWriter::add_kv_scales(const std::string& attention, const KvScales& scales) {
  add_floats(attention + (is_quark() ? ".k_proj.output_scale" : ".k_scale"), scalar_shape(),
             std::span(scales.key).first(1));
  add_floats(attention + (is_quark() ? ".v_proj.output_scale" : ".v_scale"), scalar_shape(),
             std::span(scales.value).first(1));
}

// A 16-bit model may keep some vectors in FP32, and those stay so.
void CheckpointWriter::add_floats(const std::string& name, const std::vector<uint64_t>& shape,
                                  std::span<const float> values) {
  const auto fits = [&](float value) { return round_to(format_.float_dtype, value) == value; };
  const DType dtype = std::ranges::all_of(values, fits) ? format_.float_dtype : DType::kFloat32;
  tensors_.add(format_.names.stored(name), dtype, shape, narrowed(dtype, values));
}

}  // namespace octavo
