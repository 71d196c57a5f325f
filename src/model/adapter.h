#pragma once

#include <map>
#include <optional>
#include <string>

#include "ops/weights.h"

namespace octavo {

class ModelSource;

// A LoRA adapter, as PEFT saves it.
struct Adapter {
  static constexpr const char* kConfigFile = "adapter_config.json";

  // Throws an InputError that names what is not built.
  explicit Adapter(ModelSource& source);

  // Nothing if it leaves the module alone. Throws an InputError if it is of another shape.
  std::optional<AdapterTerm> term_of(const std::string& module, int rows, int columns) const;

  // The model that it says it was trained on, or empty.
  std::string base_model;
  // By module, as a text-only checkpoint names them.
  std::map<std::string, AdapterTerm> terms;
};

}  // namespace octavo
