#include "checkpoint/stored_values.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <limits>

#include "base/error.h"

namespace octavo {
namespace {

// Small tensors lie between the large ones. Through the mapping, each would bring its neighbours
// in from the disk, which adds up to gigabytes where there are thousands of experts.
std::vector<std::byte> copy_bytes(const NamedTensor& entry) {
  std::vector<std::byte> bytes(entry.second.bytes.size());
  if (!entry.second.file->copy(entry.second.bytes, bytes.data())) {
    throw_input_error("{} cannot be read. Check the disk, and that the file is not being changed.",
                      describe_tensor(entry));
  }
  return bytes;
}

}  // namespace

void check_shape(const NamedTensor& entry, const std::vector<uint64_t>& expected) {
  if (entry.second.shape == expected) return;
  throw_input_error(
      "{} has shape {}, but config.json calls for {}. Check that both are of the same model.",
      describe_tensor(entry), describe_shape(entry.second.shape), describe_shape(expected));
}

std::vector<int64_t> read_integers(const NamedTensor& entry) {
  if (entry.second.dtype_name != "I64") {
    throw_input_error("{} has dtype {}, but must be I64.", describe_tensor(entry),
                      entry.second.dtype_name);
  }
  std::vector<int64_t> values(entry.second.bytes.size() / sizeof(int64_t));
  std::memcpy(values.data(), copy_bytes(entry).data(), entry.second.bytes.size());
  return values;
}

void require_words(const NamedTensor& entry) {
  if (entry.second.dtype_name == "I32") return;
  throw_input_error("{} has dtype {}, but must be I32.", describe_tensor(entry),
                    entry.second.dtype_name);
}

std::vector<uint32_t> read_words(const NamedTensor& entry) {
  require_words(entry);
  std::vector<uint32_t> words(entry.second.bytes.size() / sizeof(uint32_t));
  std::ranges::copy(copy_bytes(entry), reinterpret_cast<std::byte*>(words.data()));
  return words;
}

std::vector<float> read_finite_floats(const NamedTensor& entry) {
  const StoredTensor& tensor = entry.second;
  if (!tensor.dtype || size_of(*tensor.dtype) == 1) {
    throw_input_error("{} has dtype {}, but must be BF16, F16 or F32.", describe_tensor(entry),
                      tensor.dtype_name);
  }
  std::vector<float> values(tensor.bytes.size() / size_of(*tensor.dtype));
  widen_to_float(*tensor.dtype, copy_bytes(entry), values);
  for (const float value : values) {
    if (std::isfinite(value)) continue;
    throw_input_error("{} holds {}. The checkpoint is damaged: download or export it again.",
                      describe_tensor(entry), std::isnan(value) ? "NaN" : "an infinity");
  }
  return values;
}

std::vector<float> read_scales(const NamedTensor& entry, float least) {
  std::vector<float> scales = read_finite_floats(entry);
  for (const float scale : scales) {
    if (scale >= least && scale <= kLargestScale) continue;
    throw_input_error(
        "{} holds {}, which cannot be a scale. The checkpoint is damaged: download or export it "
        "again.",
        describe_tensor(entry), scale);
  }
  return scales;
}

std::vector<float> read_head_scales(const NamedTensor& entry, int kv_heads) {
  std::vector<float> scales = read_scales(entry, std::numeric_limits<float>::min());
  if (scales.size() == 1) return std::vector<float>(kv_heads, scales[0]);
  if (std::ssize(scales) != kv_heads) {
    throw_input_error("{} has shape {}, but must hold one scale, or one for each of {} KV heads.",
                      describe_tensor(entry), describe_shape(entry.second.shape), kv_heads);
  }
  return scales;
}

std::optional<float> read_input_scale(const NamedTensor& entry) {
  const std::vector<float> scales = read_scales(entry);
  if (scales.size() != 1) {
    throw_input_error("{} has shape {}, but must hold one scale.", describe_tensor(entry),
                      describe_shape(entry.second.shape));
  }
  if (scales[0] == 0) return std::nullopt;
  return scales[0];
}

void refuse_zero_point(const NamedTensor& entry) {
  if (std::ranges::all_of(copy_bytes(entry), [](std::byte b) { return b == std::byte{0}; })) return;
  throw_input_error(
      "{} is not all zeros, and asymmetric weights are not supported. Quantize the model "
      "symmetrically.",
      describe_tensor(entry));
}

}  // namespace octavo
