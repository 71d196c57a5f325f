#include "quantize/rounding/tensor_set.h"

#include "loader/dry_run.h"

namespace octavo {

TensorSet::TensorSet(const Architecture& architecture, WeightReader& source, ModelPart part)
    : source_(&source) {
  SizeCounter nowhere({});
  const Model asking(architecture, *this, nowhere, part);
  source_ = nullptr;
}

void TensorSet::write(CheckpointWriter& writer) const {
  for (const auto& [name, values] : vectors) {
    if (writer.is_new(name)) writer.add_vector(name, values);
  }
  for (const auto& [name, values] : integers_) writer.add_integers(name, values);
  for (const auto& [name, each] : convolutions) writer.add_filters(name, each.values, each.taps);
  for (const auto& [attention, scales] : cache_scales) writer.add_kv_scales(attention, scales);
  std::map<std::string, QuantizedTensor> single = matrices;
  for (const auto& [name, stack] : stacks_) {
    std::vector<QuantizedTensor> parts;
    parts.reserve(stack.modules.size());
    for (const std::string& module : stack.modules) {
      parts.push_back(single.extract(module).mapped());
    }
    if (parts.front().zero_points.empty()) {
      writer.add_stack(name, parts, stack.parts);
      continue;
    }
    for (size_t i = 0; i < parts.size(); ++i) single[stack.packed_modules[i]] = std::move(parts[i]);
  }
  for (const auto& [module, tensor] : single) {
    if (writer.is_new(module)) writer.add_matrix(module, tensor);
    tensor.drop_pages(0, tensor.rows);
  }
}

bool TensorSet::contains(const std::string& tensor_name) const {
  if (source_ != nullptr) return source_->contains(tensor_name);
  return vectors.contains(tensor_name) || matrices.contains(without_weight(tensor_name));
}

QuantizedTensor TensorSet::matrix(const MatrixName& name, int rows, int columns) {
  if (source_ == nullptr) return matrices.at(name.module);
  if (name.place && name.place->always) {
    Stack& stack = stacks_[name.place->tensor_name];
    stack.parts = name.place->parts;
    stack.modules.push_back(name.module);
    const std::string& packed = name.place->packed_module;
    stack.packed_modules.push_back(packed.empty() ? name.module : packed);
  }
  return matrices[name.module] = source_->matrix(name, rows, columns);
}

std::vector<float> TensorSet::vector(const VectorName& name, int size) {
  if (source_ != nullptr) vectors[name.tensor] = source_->vector(name, size);
  return vectors.at(name.tensor);
}

std::vector<int64_t> TensorSet::integers(const std::string& tensor_name,
                                         std::vector<int64_t> usual) {
  if (source_ != nullptr) integers_[tensor_name] = source_->integers(tensor_name, std::move(usual));
  return integers_.at(tensor_name);
}

std::vector<float> TensorSet::filters(const std::string& tensor_name, int channels, int taps) {
  if (source_ != nullptr) {
    convolutions[tensor_name] = {source_->filters(tensor_name, channels, taps), taps};
  }
  return convolutions.at(tensor_name).values;
}

std::optional<KvScales> TensorSet::kv_scales(const std::string& attention, int /*kv_heads*/) {
  const auto found = cache_scales.find(attention);
  return found == cache_scales.end() ? std::nullopt : std::optional(found->second);
}

}  // namespace octavo
