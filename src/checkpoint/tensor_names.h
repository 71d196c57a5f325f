// Where a checkpoint keeps the tensors that a model asks for.
#pragma once

#include <set>
#include <string>

#include "checkpoint/safetensors.h"

namespace octavo {

// A multimodal checkpoint has "model.language_model." where a text-only one has "model.". In an
// older layout, "language_model." stands before all names of the text part. A model that was saved
// without its head has no "model." at all.
class TensorNames {
 public:
  explicit TensorNames(const TensorMap& tensors);

  // `name` is that of a tensor or module in a text-only checkpoint.
  std::string stored(const std::string& name) const;
  // What Transformers calls a module of the checkpoint once it is loaded.
  std::string loaded(const std::string& stored_name) const;

 private:
  std::string outer_prefix_;
  // Such as "model.visual", if the text part lies beside them.
  std::set<std::string> outer_modules_;
  std::string text_prefix_;
};

// The module of a tensor whose name ends in ".weight". Any other name stays.
inline std::string without_weight(const std::string& tensor_name) {
  return tensor_name.ends_with(".weight") ? tensor_name.substr(0, tensor_name.rfind('.'))
                                          : tensor_name;
}

}  // namespace octavo
