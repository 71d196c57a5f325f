#include "checkpoint/tensor_names.h"

#include <charconv>

namespace octavo {
namespace {

constexpr std::string_view kTextPrefix = "model.";
constexpr std::string_view kMultimodalPrefix = "model.language_model.";

bool has_prefix(const TensorMap& tensors, std::string_view prefix) {
  const auto next = tensors.lower_bound(prefix);
  return next != tensors.end() && next->first.starts_with(prefix);
}

}  // namespace

TensorNames::TensorNames(const TensorMap& tensors)
    : multimodal_(has_prefix(tensors, kMultimodalPrefix)) {}

std::string TensorNames::stored(const std::string& name) const {
  if (!multimodal_ || !name.starts_with(kTextPrefix) || name.starts_with("model.visual")) {
    return name;
  }
  return std::string(kMultimodalPrefix) + name.substr(kTextPrefix.size());
}

std::optional<StackPlace> place_in_stack(std::string_view module) {
  constexpr std::string_view kExperts = ".experts.";
  const size_t at = module.find(kExperts);
  if (at == std::string_view::npos) return std::nullopt;
  const std::string_view stem = module.substr(0, at + kExperts.size());

  StackPlace place = {.tensor_name = std::string(stem)};
  std::from_chars(module.data() + stem.size(), module.data() + module.size(), place.expert);
  if (module.ends_with("down_proj")) {
    place.tensor_name += "down_proj";
  } else {
    place.tensor_name += "gate_up_proj";
    place.part = module.ends_with(".up_proj") ? 1 : 0;
    place.parts = 2;
  }
  return place;
}

}  // namespace octavo
