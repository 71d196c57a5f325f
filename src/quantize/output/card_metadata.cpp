#include "quantize/output/card_metadata.h"

#include <yaml-cpp/yaml.h>

#include <algorithm>
#include <array>

#include "base/error.h"
#include "base/log.h"
#include "base/text_file.h"

namespace octavo {
namespace {

// Aliases let a short text stand for a huge or endless value.
constexpr size_t kMaxBytes = size_t{1} << 20;
constexpr int kMaxDepth = 32;

// These describe the source's own weights.
constexpr std::array kStaleKeys = {"base_model",  "base_model_relation", "co2_eq_emissions",
                                   "model-index", "new_version",         "quantized_by"};
constexpr std::array kStaleTags = {"gguf", "onnx", "transformers.js"};

bool is_among(const auto& names, const std::string& name) {
  return std::ranges::find(names, name) != names.end();
}

// The lines between the first two that start with `---`, if the text starts with one.
std::string cut_front_matter(const std::string& text) {
  const size_t start = text.find_first_not_of(" \n");
  if (start == text.npos || text.compare(start, 3, "---") != 0) return "";
  const size_t end = text.find("\n---", start);
  if (end == text.npos) return "";
  if (end > kMaxBytes) throw_input_error("it has more than {} bytes", kMaxBytes);
  return text.substr(0, end + 1);
}

// The library would drop quotes, which makes Norwegian's "no" false.
void emit(const YAML::Node& node, int depth, YAML::Emitter& out) {
  if (depth > kMaxDepth || out.size() > kMaxBytes) {
    throw_input_error("it has more than {} levels or {} bytes", kMaxDepth, kMaxBytes);
  }
  if (node.IsNull()) {
    out << YAML::Null;
  } else if (node.IsScalar()) {
    out << (node.Tag() == "?" ? YAML::Auto : YAML::DoubleQuoted) << node.Scalar();
  } else if (node.IsSequence()) {
    out << YAML::BeginSeq;
    for (const YAML::Node& item : node) emit(item, depth + 1, out);
    out << YAML::EndSeq;
  } else {
    out << YAML::BeginMap;
    for (const auto& entry : node) {
      emit(entry.first, depth + 1, out);
      emit(entry.second, depth + 1, out);
    }
    out << YAML::EndMap;
  }
}

std::vector<std::string> lasting_tags(const YAML::Node& node) {
  std::vector<std::string> tags;
  size_t bytes = 0;
  const auto add = [&](const YAML::Node& tag) {
    if (!tag.IsScalar() || is_among(kStaleTags, tag.Scalar())) return;
    bytes += tags.emplace_back(tag.Scalar()).size();
    if (bytes > kMaxBytes) throw_input_error("it has more than {} bytes", kMaxBytes);
  };
  if (node.IsSequence()) {
    for (const YAML::Node& tag : node) add(tag);
  } else {
    add(node);
  }
  return tags;
}

CardMetadata lasting_metadata(const YAML::Node& root) {
  CardMetadata metadata;
  if (!root.IsMap()) return metadata;
  YAML::Node kept;
  for (const auto& entry : root) {
    if (entry.first.Scalar() == "tags") {
      metadata.tags = lasting_tags(entry.second);
    } else if (!is_among(kStaleKeys, entry.first.Scalar())) {
      kept.force_insert(entry.first, entry.second);
    }
  }
  if (!kept.IsMap()) return metadata;
  YAML::Emitter out;
  emit(kept, 0, out);
  metadata.entries = std::string(out.c_str()) + '\n';
  return metadata;
}

CardMetadata warn_unread(const std::filesystem::path& card, const std::exception& error) {
  log_warning("The metadata of {} cannot be read, so add its licence to the new card yourself: {}",
              card.string(), error.what());
  return {};
}

}  // namespace

CardMetadata read_card_metadata(const std::filesystem::path& card) {
  try {
    return lasting_metadata(YAML::Load(cut_front_matter(read_user_text(card))));
  } catch (const InputError& error) {
    return warn_unread(card, error);
  } catch (const YAML::Exception& error) {
    return warn_unread(card, error);
  }
}

std::string front_matter(const CardMetadata& metadata, const std::string& base_model) {
  YAML::Emitter out;
  out.SetStringFormat(YAML::DoubleQuoted);
  out << YAML::Flow << metadata.tags;
  const std::string relation =
      fmt::format("base_model: \"{}\"\nbase_model_relation: quantized\n", base_model);
  return fmt::format("---\n{}{}tags: {}\n---\n", metadata.entries,
                     base_model.empty() ? "" : relation, out.c_str());
}

}  // namespace octavo
