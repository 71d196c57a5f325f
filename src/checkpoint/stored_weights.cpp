// The WeightReader of safetensors files. Dialects differ only in the names and shapes of scales,
// and none of those clash, so every spelling is accepted from every checkpoint.
#include <algorithm>
#include <array>
#include <functional>
#include <set>
#include <utility>

#include "base/arithmetic.h"
#include "base/error.h"
#include "checkpoint/model_source.h"
#include "checkpoint/packed_weights.h"
#include "checkpoint/quantization_config.h"
#include "checkpoint/safetensors.h"
#include "checkpoint/stored_values.h"
#include "checkpoint/tensor_names.h"
#include "checkpoint/weight_reader.h"
#include "checkpoint/zeroed_weights.h"

namespace octavo {
namespace {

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
    "embeddings.position_ids",
    "embeddings.token_type_ids",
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

QuantizedTensor view_of(const NamedTensor& entry, int rows, int columns) {
  const StoredTensor& stored = entry.second;
  if (!stored.dtype) {
    throw_input_error("{} has dtype {}, which is not supported. {}", describe_tensor(entry),
                      stored.dtype_name, kSupportedWeightsAdvice);
  }
  return {.origin = describe_tensor(entry),
          .dtype = *stored.dtype,
          .rows = rows,
          .columns = columns,
          .values = stored.bytes,
          .file = stored.file};
}

// One of `parts` equal runs of a tensor's first dimension.
NamedTensor cut_rows(NamedTensor entry, size_t part, size_t parts) {
  StoredTensor& tensor = entry.second;
  tensor.shape[0] /= parts;
  const size_t part_bytes = tensor.bytes.size() / parts;
  tensor.bytes = tensor.bytes.subspan(part * part_bytes, part_bytes);
  return entry;
}

// One expert's scales or zero points, from those of a whole stack. A single value is for all.
NamedTensor share_of(const NamedTensor& entry, size_t expert, size_t experts) {
  const Shape& shape = entry.second.shape;
  if (shape.empty() || shape == Shape{1}) return entry;
  if (shape[0] != experts) {
    throw_input_error("{} has shape {}, but must hold one value, or start with the {} experts.",
                      describe_tensor(entry), describe_shape(shape), experts);
  }
  NamedTensor own = cut_rows(entry, expert, experts);
  own.second.shape.erase(own.second.shape.begin());
  return own;
}

class StoredWeights final : public WeightReader {
 public:
  StoredWeights(StoredCheckpoint checkpoint, QuantizationConfig quantization)
      : checkpoint_(std::move(checkpoint)),
        quantization_(std::move(quantization)),
        names_(checkpoint_.tensors) {
    zeroed_ = find_zeroed_weights(checkpoint_.tensors);
  }

  bool contains(const std::string& tensor_name) const override {
    const auto has = [&](const std::string& name) {
      return checkpoint_.tensors.contains(names_.stored(name));
    };
    return has(tensor_name) || has(tensor_name + "_packed") ||
           (tensor_name.ends_with(".weight") && has(without_weight(tensor_name) + ".qweight"));
  }

  QuantizedTensor matrix(const MatrixName& name, int rows, int columns) override {
    const std::string& module = name.module;
    for (const std::string& each : {module, name.place ? name.place->packed_module : ""}) {
      if (auto tensor = packed_matrix(each, rows, columns)) return std::move(*tensor);
    }
    if (const NamedTensor* codes = name.place ? take(name.place->tensor_name + "_packed") : nullptr)
      return from_packed_stack(*codes, *name.place, rows, columns);
    const bool stacked = name.place && (contains(name.place->tensor_name) ||
                                        (name.place->always && !contains(module + ".weight")));
    const NamedTensor& entry = require(stacked ? name.place->tensor_name : module + ".weight");
    if (name.never_zero && zeroed_.contains(entry.first)) throw InputError(zeroed_[entry.first]);
    if (stacked) return stacked_matrix(entry, *name.place, rows, columns);
    QuantizedTensor tensor = view_of(entry, rows, columns);
    const Shape plain = {static_cast<uint64_t>(rows), static_cast<uint64_t>(columns)};
    check_shape(entry, name.stored_shape.empty() ? plain : name.stored_shape);
    if (size_of(tensor.dtype) == 1) {
      const NamedTensor* scale = take(module + ".weight_scale_inv");
      if (scale == nullptr && !name.scaled_with.empty())
        scale = take(name.scaled_with + ".weight_scale");
      attach_scales(scale != nullptr ? *scale : require(module + ".weight_scale"), tensor);
      if (const NamedTensor* zero_point = take(module + ".weight_zero_point")) {
        refuse_zero_point(*zero_point);
      }
    }
    for (const char* end : {".activation_scale", ".input_scale"}) {
      if (const NamedTensor* scale = take(module + end))
        tensor.input_scale = read_input_scale(*scale);
    }
    tensor.input_rounding = quantization_.input_rounding_of(tensor);
    return tensor;
  }

  std::vector<float> vector(const VectorName& name, int size) override {
    const NamedTensor& entry = require(name.tensor);
    check_shape(entry, {static_cast<uint64_t>(size)});
    return read_finite_floats(entry);
  }

  std::vector<int64_t> integers(const std::string& tensor_name,
                                std::vector<int64_t> usual) override {
    const NamedTensor& entry = require(tensor_name);
    check_shape(entry, {usual.size()});
    return read_integers(entry);
  }

  std::vector<float> filters(const std::string& tensor_name, int channels, int taps) override {
    const NamedTensor& entry = require(tensor_name);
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
    for (const NamedTensor& entry : checkpoint_.tensors) {
      if (read_.contains(&entry) || is_leftover(entry.first)) continue;
      throw_input_error(
          "{} has no place in the model that config.json describes. Check that both are of the "
          "same model.",
          describe_tensor(entry));
    }
    for (const auto& [entry, experts] : experts_read_) {
      check_shape(*entry, {experts, entry->second.shape[1], entry->second.shape[2]});
    }
  }

  uint64_t stored_bytes() const override {
    uint64_t total = 0;
    for (const NamedTensor& entry : checkpoint_.tensors) total += entry.second.bytes.size();
    return total;
  }

 private:
  const NamedTensor* take(const std::string& name) {
    const auto found = checkpoint_.tensors.find(names_.stored(name));
    if (found == checkpoint_.tensors.end()) return nullptr;
    read_.insert(&*found);
    return &*found;
  }

  const NamedTensor& require(const std::string& name) {
    const NamedTensor* entry = take(name);
    if (entry == nullptr) {
      throw_input_error(
          "{}: tensor '{}' is missing. Check that the weights are complete and of the model that "
          "config.json describes.",
          checkpoint_.path.string(), names_.stored(name));
    }
    return *entry;
  }

  std::optional<QuantizedTensor> packed_matrix(const std::string& module, int rows, int columns) {
    const auto read = [&](const PackedTensors& tensors) {
      QuantizedTensor tensor = read_packed(tensors, quantization_, rows, columns);
      if (const NamedTensor* scale = take(module + ".input_scale")) {
        tensor.input_scale = read_input_scale(*scale);
      }
      tensor.input_rounding = quantization_.input_rounding_of(tensor);
      return tensor;
    };
    if (const NamedTensor* codes = take(module + ".weight_packed")) {
      take(module + ".weight_shape");
      return read({Packing::kCompressedTensors, *codes, require(module + ".weight_scale"),
                   take(module + ".weight_zero_point"), take(module + ".weight_g_idx")});
    }
    if (const NamedTensor* codes = take(module + ".qweight")) {
      const Dialect dialect = quantization_.dialect;
      if (dialect != Dialect::kAwq && dialect != Dialect::kGptq) {
        throw_input_error(
            "{} holds AWQ or GPTQ weights, but config.json does not say which. Copy the tool's "
            "settings, from quantize_config.json or quant_config.json, into its "
            "'quantization_config': 'quant_method', 'bits' and 'group_size', and any "
            "'checkpoint_format'.",
            describe_tensor(*codes));
      }
      // AutoGPTQ gives every layer a bias, of zeros where the model has none.
      const auto bias = checkpoint_.tensors.find(names_.stored(module + ".bias"));
      if (bias != checkpoint_.tensors.end() &&
          std::ranges::all_of(read_finite_floats(*bias), std::logical_not())) {
        read_.insert(&*bias);
      }
      return read({dialect == Dialect::kAwq ? Packing::kAwq : Packing::kGptq, *codes,
                   require(module + ".scales"), &require(module + ".qzeros"),
                   take(module + ".g_idx")});
    }
    const NamedTensor* codes = take(module + ".weight");
    if (quantization_.dialect != Dialect::kQuark || codes == nullptr ||
        codes->second.dtype_name != "I32") {
      return std::nullopt;
    }
    return read({Packing::kAwq, *codes, require(module + ".weight_scale"),
                 take(module + ".weight_zero_point"), nullptr});
  }

  // How many experts there should be is known only once all are read.
  uint64_t least_experts_in(const NamedTensor& stack, const StackPlace& place) {
    uint64_t& read = experts_read_[&stack];
    read = std::max<uint64_t>(read, place.expert + 1);
    return std::max(read, stack.second.shape.empty() ? 0 : stack.second.shape[0]);
  }

  QuantizedTensor from_packed_stack(const NamedTensor& codes, const StackPlace& place, int rows,
                                    int columns) {
    const uint64_t experts = least_experts_in(codes, place);
    const auto own_part = [&](const NamedTensor& stack) {
      Shape wanted = stack.second.shape;
      wanted.resize(3, 1);
      wanted[0] = experts;
      wanted[1] = static_cast<uint64_t>(rows) * place.parts;
      check_shape(stack, wanted);
      return cut_rows(share_of(stack, place.expert, experts), place.part, place.parts);
    };
    take(place.tensor_name + "_shape");
    const NamedTensor own_codes = own_part(codes);
    const NamedTensor own_scales = own_part(require(place.tensor_name + "_scale"));
    QuantizedTensor tensor =
        read_packed({Packing::kCompressedTensors, own_codes, own_scales, nullptr, nullptr},
                    quantization_, rows, columns);
    tensor.input_rounding = quantization_.input_rounding_of(tensor);
    return tensor;
  }

  QuantizedTensor stacked_matrix(const NamedTensor& entry, const StackPlace& place, int rows,
                                 int columns) {
    QuantizedTensor tensor = view_of(entry, rows * place.parts, columns);
    const Shape& shape = entry.second.shape;
    check_shape(entry, {least_experts_in(entry, place), static_cast<uint64_t>(rows) * place.parts,
                        static_cast<uint64_t>(columns)});
    const size_t bytes = tensor.row_stride_bytes() * tensor.rows;
    tensor.values = tensor.values.subspan(place.expert * bytes, bytes);
    const IndexRange own_rows = {place.part * rows, rows};
    if (size_of(tensor.dtype) > 1) return tensor.slice(own_rows, {0, columns});

    // A missing scale is reported under its commonest name.
    const NamedTensor* stacked =
        take_beside(place, {"scale_inv", "weight_scale_inv", "weight_scale", "scale"});
    const NamedTensor scales =
        share_of(stacked != nullptr ? *stacked : require(place.tensor_name + "_scale_inv"),
                 place.expert, shape[0]);
    // Gate and up have their own scales, one after the other, or else share them.
    const Shape& scale_shape = scales.second.shape;
    if (!scale_shape.empty() && scale_shape[0] % place.parts == 0) {
      tensor = tensor.slice(own_rows, {0, columns});
      attach_scales(cut_rows(scales, place.part, place.parts), tensor);
    } else {
      attach_scales(scales, tensor);
      tensor = tensor.slice(own_rows, {0, columns});
    }
    if (const NamedTensor* zero_point = take_beside(place, {"weight_zero_point", "zero_point"})) {
      refuse_zero_point(share_of(*zero_point, place.expert, shape[0]));
    }
    if (const NamedTensor* scale = take_beside(place, {"activation_scale", "input_scale"})) {
      tensor.input_scale = read_input_scale(share_of(*scale, place.expert, shape[0]));
    }
    tensor.input_rounding = quantization_.input_rounding_of(tensor);
    return tensor;
  }

  // A stack is no module, so writers differ in how they name the tensors that go with it.
  const NamedTensor* take_beside(const StackPlace& place, std::initializer_list<const char*> ends) {
    const std::string stem = without_weight(place.tensor_name);
    for (const char* end : ends) {
      for (const char joint : {'_', '.'}) {
        if (const NamedTensor* entry = take(stem + joint + end)) return entry;
      }
    }
    return nullptr;
  }

  // The scale's shape tells per tensor, per channel and per block apart.
  void attach_scales(const NamedTensor& entry, QuantizedTensor& tensor) const {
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
    throw_input_error("{} has shape {}, but the quantization config calls for {}.",
                      describe_tensor(entry), describe_shape(shape), expected);
  }

  StoredCheckpoint checkpoint_;
  QuantizationConfig quantization_;
  TensorNames names_;
  ZeroedMatrices zeroed_;
  std::set<const NamedTensor*> read_;
  std::map<const NamedTensor*, uint64_t> experts_read_;
};

}  // namespace

std::unique_ptr<WeightReader> open_weights(ModelSource& source,
                                           const QuantizationConfig& quantization) {
  StoredCheckpoint checkpoint = read_checkpoint(source);
  const auto has_8_bits = [](const NamedTensor& entry) {
    return entry.second.dtype && size_of(*entry.second.dtype) == 1;
  };
  // Without the hub, the config may have been read without knowing of that file. Now it matters.
  if (quantization.dialect == Dialect::kNone &&
      std::ranges::any_of(checkpoint.tensors, has_8_bits) && source.find(kModelOptFileName)) {
    throw_input_error("{}: {} could not be had a moment ago. Start again.", source.name(),
                      kModelOptFileName);
  }
  return std::make_unique<StoredWeights>(std::move(checkpoint), quantization);
}

}  // namespace octavo
