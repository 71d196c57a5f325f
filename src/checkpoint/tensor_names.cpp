#include "checkpoint/tensor_names.h"

namespace octavo {
namespace {

constexpr std::string_view kTextPrefix = "model.";
constexpr std::string_view kNesting = "language_model.";

// The vision tower sorts after every module of the text model.
bool has_text_under(const TensorMap& tensors, const std::string& prefix) {
  const auto first = tensors.lower_bound(prefix);
  return first != tensors.end() && first->first.starts_with(prefix) &&
         !first->first.starts_with(prefix + "visual.");
}

// "model.visual" of "model.visual.blocks.0".
std::string first_two_parts(const std::string& name) {
  return name.substr(0, name.find('.', name.find('.') + 1));
}

}  // namespace

TensorNames::TensorNames(const TensorMap& tensors) : text_prefix_(kTextPrefix) {
  if (has_text_under(tensors, std::string(kNesting).append(kTextPrefix))) {
    outer_prefix_ = kNesting;
    return;
  }
  if (tensors.contains("embed_tokens.weight")) {
    text_prefix_.clear();
    return;
  }
  // Some versions of Transformers save it three times over.
  constexpr int kMaxNestings = 3;
  for (int nestings = 0; nestings < kMaxNestings; ++nestings) {
    if (has_text_under(tensors, text_prefix_ + std::string(kNesting))) text_prefix_ += kNesting;
  }
  if (text_prefix_ == kTextPrefix) return;
  for (const auto& entry : tensors) outer_modules_.insert(first_two_parts(entry.first));
}

std::string TensorNames::stored(const std::string& name) const {
  if (!name.starts_with(kTextPrefix))
    return name.starts_with("lm_head") ? outer_prefix_ + name : name;
  if (outer_modules_.contains(first_two_parts(name))) return name;
  return outer_prefix_ + text_prefix_ + name.substr(kTextPrefix.size());
}

std::string TensorNames::loaded(const std::string& stored_name) const {
  // Since version 5 it drops this level of a tower.
  constexpr std::string_view kTowerNesting = ".vision_model";
  if (const size_t at = stored_name.find(kTowerNesting); at != std::string::npos)
    return loaded(std::string(stored_name).erase(at, kTowerNesting.size()));
  if (outer_prefix_.empty()) return stored_name;
  if (!stored_name.starts_with(outer_prefix_)) return std::string(kTextPrefix) + stored_name;
  std::string name = stored_name.substr(outer_prefix_.size());
  return name.starts_with(kTextPrefix) ? name.insert(kTextPrefix.size(), kNesting) : name;
}

}  // namespace octavo
