// The WeightReader of safetensors files. Dialects differ only in the names and shapes of scales,
// and none of those clash, so every spelling is accepted from every checkpoint.
#include <algorithm>
#include <array>
#include <cmath>
#include <limits>
#include <set>
#include <utility>

#include "base/arithmetic.h"
#include "base/error.h"
#include "checkpoint/quantization_config.h"
#include "checkpoint/safetensors.h"
#include "checkpoint/tensor_names.h"
#include "checkpoint/weight_reader.h"

namespace octavo {
namespace {

using Entry = TensorMap::value_type;
using Shape = std::vector<uint64_t>;

// Each follows the name of an attention block.
struct KvScaleNames {
  std::string_view key;
  std::string_view value;
  bool key_measured_before_norm = false;
};

constexpr std::array<KvScaleNames, 4> kKvScaleNames = {{
    {".k_proj.output_scale", ".v_proj.output_scale", true},
    {".k_scale", ".v_scale"},
    {".k_proj.k_scale", ".v_proj.v_scale"},
    {".kv_scale", ".kv_scale"},
}};

// Buffers that old versions of Transformers saved, and what describes the rounding of activations
// or of a cache. A model is right without any of them.
constexpr std::array kLeftoverSuffixes = {
    ".rotary_emb.inv_freq",
    ".rotary_emb.original_inv_freq",
    ".rotary_emb.cos_cached",
    ".rotary_emb.sin_cached",
    ".input_zero_point",
    ".output_scale",
    ".output_zero_point",
    ".k_scale",
    ".v_scale",
    ".kv_scale",
    ".q_scale",
    ".prob_scale",
    ".prob_output_scale",
    ".k_zero_point",
    ".v_zero_point",
    ".q_zero_point",
};

bool is_leftover(std::string_view name) {
  return std::ranges::any_of(kLeftoverSuffixes,
                             [&](auto suffix) { return name.ends_with(suffix); });
}

std::string describe(const Entry& entry) { return describe_tensor(entry.first, entry.second); }

void refuse_packed_weights(const TensorMap& tensors) {
  for (const Entry& entry : tensors) {
    const bool awq_or_gptq = entry.first.ends_with(".qweight");
    if (!awq_or_gptq && !entry.first.ends_with(".weight_packed")) continue;
    throw_input_error("{} holds {} weights, which are not supported. {}", describe(entry),
                      awq_or_gptq ? "AWQ or GPTQ" : "packed", kSupportedWeightsAdvice);
  }
}

void check_shape(const Entry& entry, const Shape& expected) {
  if (entry.second.shape == expected) return;
  throw_input_error(
      "{} has shape {}, but config.json calls for {}. Check that both are of the same model.",
      describe(entry), describe_shape(entry.second.shape), describe_shape(expected));
}

// Small tensors lie between the large ones. Through the mapping, each would bring its neighbours
// in from the disk, which adds up to gigabytes where there are thousands of experts.
std::vector<std::byte> copy_bytes(const Entry& entry) {
  std::vector<std::byte> bytes(entry.second.bytes.size());
  if (!entry.second.file->copy(entry.second.bytes, bytes.data())) {
    throw_input_error("{} cannot be read. Check the disk, and that the file is not being changed.",
                      describe(entry));
  }
  return bytes;
}

std::vector<float> read_finite_floats(const Entry& entry) {
  const StoredTensor& tensor = entry.second;
  if (!tensor.dtype || size_of(*tensor.dtype) == 1) {
    throw_input_error("{} has dtype {}, but must be BF16, F16 or F32.", describe(entry),
                      tensor.dtype_name);
  }
  std::vector<float> values(tensor.bytes.size() / size_of(*tensor.dtype));
  widen_to_float(*tensor.dtype, copy_bytes(entry), values);
  for (const float value : values) {
    if (std::isfinite(value)) continue;
    throw_input_error("{} holds {}. The checkpoint is damaged: download or export it again.",
                      describe(entry), std::isnan(value) ? "NaN" : "an infinity");
  }
  return values;
}

// A row of zeros may have a scale of zero.
std::vector<float> read_scales(const Entry& entry, float least = 0) {
  constexpr float kMost = std::numeric_limits<float>::max() / kFloat8Max;
  std::vector<float> scales = read_finite_floats(entry);
  for (const float scale : scales) {
    if (scale >= least && scale <= kMost) continue;
    throw_input_error(
        "{} holds {}, which cannot be a scale. The checkpoint is damaged: download or export it "
        "again.",
        describe(entry), scale);
  }
  return scales;
}

std::vector<float> read_head_scales(const Entry& entry, int kv_heads) {
  std::vector<float> scales = read_scales(entry, std::numeric_limits<float>::min());
  if (scales.size() == 1) return std::vector<float>(kv_heads, scales[0]);
  if (std::ssize(scales) != kv_heads) {
    throw_input_error("{} has shape {}, but must hold one scale, or one for each of {} KV heads.",
                      describe(entry), describe_shape(entry.second.shape), kv_heads);
  }
  return scales;
}

std::optional<float> read_input_scale(const Entry& entry) {
  const std::vector<float> scales = read_scales(entry);
  if (scales.size() != 1) {
    throw_input_error("{} has shape {}, but must hold one scale.", describe(entry),
                      describe_shape(entry.second.shape));
  }
  // Calibration never reached this layer.
  if (scales[0] == 0) return std::nullopt;
  return scales[0];
}

void refuse_zero_point(const Entry& entry) {
  if (std::ranges::all_of(copy_bytes(entry), [](std::byte b) { return b == std::byte{0}; })) return;
  throw_input_error(
      "{} is not all zeros, and asymmetric weights are not supported. Quantize the model "
      "symmetrically.",
      describe(entry));
}

QuantizedTensor view_of(const Entry& entry, int rows, int columns) {
  const StoredTensor& stored = entry.second;
  if (!stored.dtype) {
    throw_input_error("{} has dtype {}, which is not supported. {}", describe(entry),
                      stored.dtype_name, kSupportedWeightsAdvice);
  }
  return {.origin = describe(entry),
          .dtype = *stored.dtype,
          .rows = rows,
          .columns = columns,
          .values = stored.bytes,
          .file = stored.file};
}

class StoredWeights final : public WeightReader {
 public:
  StoredWeights(StoredCheckpoint checkpoint, QuantizationConfig quantization)
      : checkpoint_(std::move(checkpoint)),
        quantization_(std::move(quantization)),
        names_(checkpoint_.tensors) {
    refuse_packed_weights(checkpoint_.tensors);
  }

  bool contains(const std::string& tensor_name) const override {
    return checkpoint_.tensors.contains(names_.stored(tensor_name));
  }

  QuantizedTensor matrix(const std::string& module, int rows, int columns) override {
    if (const auto place = place_in_stack(module); place && contains(place->tensor_name)) {
      return stacked_matrix(*place, rows, columns);
    }
    const Entry& entry = require(module + ".weight");
    QuantizedTensor tensor = view_of(entry, rows, columns);
    check_shape(entry, {static_cast<uint64_t>(rows), static_cast<uint64_t>(columns)});
    if (size_of(tensor.dtype) == 1) {
      const Entry* inverse = take(module + ".weight_scale_inv");
      attach_scales(inverse != nullptr ? *inverse : require(module + ".weight_scale"), tensor);
      if (const Entry* zero_point = take(module + ".weight_zero_point")) {
        refuse_zero_point(*zero_point);
      }
    }
    if (const Entry* scale = take(module + ".input_scale")) {
      tensor.input_scale = read_input_scale(*scale);
    }
    tensor.input_rounding = quantization_.input_rounding_of(tensor);
    return tensor;
  }

  std::vector<float> vector(const std::string& tensor_name, int size) override {
    const Entry& entry = require(tensor_name);
    check_shape(entry, {static_cast<uint64_t>(size)});
    return read_finite_floats(entry);
  }

  std::vector<float> filters(const std::string& tensor_name, int channels, int taps) override {
    const Entry& entry = require(tensor_name);
    check_shape(entry, {static_cast<uint64_t>(channels), 1, static_cast<uint64_t>(taps)});
    return read_finite_floats(entry);
  }

  std::optional<KvScales> kv_scales(const std::string& attention, int kv_heads) override {
    for (const KvScaleNames& names : kKvScaleNames) {
      const std::string key = attention + std::string(names.key);
      const std::string value = attention + std::string(names.value);
      if (!contains(key) && !contains(value)) continue;
      // The `fp8` dialect's scales come from Quark or AutoFP8, which both observe k_proj.
      const bool before_norm =
          (names.key_measured_before_norm && !quantization_.key_scales_cover_cache) ||
          quantization_.dialect == Dialect::kFp8;
      return KvScales{.key = read_head_scales(require(key), kv_heads),
                      .value = read_head_scales(require(value), kv_heads),
                      .key_measured_before_norm = before_norm};
    }
    return std::nullopt;
  }

  void skip(const std::string& module) override {
    const std::string prefix = names_.stored(module) + ".";
    for (auto entry = checkpoint_.tensors.lower_bound(prefix);
         entry != checkpoint_.tensors.end() && entry->first.starts_with(prefix); ++entry) {
      read_.insert(&*entry);
    }
  }

  void check_all_read() const override {
    for (const Entry& entry : checkpoint_.tensors) {
      if (read_.contains(&entry) || is_leftover(entry.first)) continue;
      throw_input_error(
          "{} has no place in the model that config.json describes. Check that both are of the "
          "same model.",
          describe(entry));
    }
    for (const auto& [entry, experts] : experts_read_) {
      check_shape(*entry, {experts, entry->second.shape[1], entry->second.shape[2]});
    }
  }

  uint64_t stored_bytes() const override {
    uint64_t total = 0;
    for (const Entry& entry : checkpoint_.tensors) total += entry.second.bytes.size();
    return total;
  }

 private:
  const Entry* take(const std::string& name) {
    const auto found = checkpoint_.tensors.find(names_.stored(name));
    if (found == checkpoint_.tensors.end()) return nullptr;
    read_.insert(&*found);
    return &*found;
  }

  const Entry& require(const std::string& name) {
    const Entry* entry = take(name);
    if (entry == nullptr) {
      throw_input_error(
          "{}: tensor '{}' is missing. Check that the weights are complete and of the model that "
          "config.json describes.",
          checkpoint_.path.string(), names_.stored(name));
    }
    return *entry;
  }

  QuantizedTensor stacked_matrix(const StackPlace& place, int rows, int columns) {
    const Entry& entry = require(place.tensor_name);
    QuantizedTensor tensor = view_of(entry, rows, columns);
    if (size_of(tensor.dtype) == 1) {
      throw_input_error(
          "{} stacks 8-bit experts, which is not supported. Use a checkpoint with a tensor for "
          "each expert, or the 16-bit model with --quantization int8.",
          describe(entry));
    }
    // How many experts there should be is known only once all are read.
    uint64_t& experts = experts_read_[&entry];
    experts = std::max<uint64_t>(experts, place.expert + 1);
    const Shape& shape = entry.second.shape;
    check_shape(entry, {std::max(experts, shape.empty() ? 0 : shape[0]),
                        static_cast<uint64_t>(rows) * place.parts, static_cast<uint64_t>(columns)});
    const size_t bytes = tensor.row_stride_bytes() * rows;
    tensor.values = tensor.values.subspan((place.expert * place.parts + place.part) * bytes, bytes);
    return tensor;
  }

  // The scale's shape tells per tensor, per channel and per block apart.
  void attach_scales(const Entry& entry, QuantizedTensor& tensor) const {
    tensor.scales = read_scales(entry);
    const Shape& shape = entry.second.shape;
    const auto rows = static_cast<uint64_t>(tensor.rows);
    if (tensor.scales.size() == 1 || shape == Shape{rows} || shape == Shape{rows, 1}) {
      tensor.block_rows = tensor.scales.size() == 1 ? tensor.rows : 1;
      tensor.block_columns = tensor.columns;
      return;
    }
    std::string expected = fmt::format("one scale, or one for each of {} rows", rows);
    if (quantization_.block_rows > 0) {
      tensor.block_rows = quantization_.block_rows;
      tensor.block_columns = quantization_.block_columns;
      const uint64_t down = divide_up(tensor.rows, tensor.block_rows);
      const uint64_t across = divide_up(tensor.columns, tensor.block_columns);
      if (shape == Shape{down, across} || shape == Shape{down, 1, across, 1}) return;
      expected = fmt::format("[{}, {}] block scales", down, across);
    }
    throw_input_error("{} has shape {}, but the quantization config calls for {}.", describe(entry),
                      describe_shape(shape), expected);
  }

  StoredCheckpoint checkpoint_;
  QuantizationConfig quantization_;
  TensorNames names_;
  std::set<const Entry*> read_;
  std::map<const Entry*, uint64_t> experts_read_;
};

}  // namespace

std::unique_ptr<WeightReader> open_weights(ModelSource& source,
                                           const QuantizationConfig& quantization) {
  return std::make_unique<StoredWeights>(read_checkpoint(source), quantization);
}

}  // namespace octavo
