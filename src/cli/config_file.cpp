// --config: flags from a YAML file.
#include <fmt/core.h>
#include <yaml-cpp/eventhandler.h>
#include <yaml-cpp/yaml.h>

#include <algorithm>
#include <nlohmann/json.hpp>
#include <sstream>

#include "base/error.h"
#include "base/excerpt.h"
#include "base/json.h"
#include "base/text_file.h"
#include "cli/flag_table.h"
#include "cli/flag_values.h"

namespace octavo {
namespace {

constexpr size_t kMaxFileBytes = size_t{1} << 20;
// Aliases let a short file stand for a huge or endless value.
constexpr int kMaxDepth = 32;
constexpr int kMaxValues = 10'000;
constexpr size_t kMaxModels = 64;

// YAML 1.1, as vLLM reads it, has `yes` and `on` but no `y`.
std::optional<bool> boolean_of(const YAML::Node& node) {
  bool value = false;
  if (node.Scalar().size() < 2 || !YAML::convert<bool>::decode(node, value)) return std::nullopt;
  return value;
}

Json scalar_json(const YAML::Node& node) {
  const bool is_plain = node.Tag() == "?";
  if (!is_plain) return node.Scalar();
  if (const auto value = boolean_of(node)) return *value;
  const YAML::Node number(join_digits(node.Scalar()));
  if (int64_t value = 0; YAML::convert<int64_t>::decode(number, value)) return value;
  if (double value = 0; YAML::convert<double>::decode(number, value)) return value;
  return node.Scalar();
}

struct Budget {
  int values = kMaxValues;
  size_t text_bytes = kMaxFileBytes;
};

const std::string& text_of(const YAML::Node& node, Budget& budget) {
  if (!node.IsScalar()) throw UsageError("has a list or map where a single value belongs");
  if (node.Scalar().size() > budget.text_bytes) {
    throw UsageError(fmt::format("has more than {} bytes of text", kMaxFileBytes));
  }
  budget.text_bytes -= node.Scalar().size();
  return node.Scalar();
}

Json to_json(const YAML::Node& node, int depth, Budget& budget) {
  if (depth > kMaxDepth || --budget.values < 0) {
    throw UsageError(fmt::format("has more than {} levels or {} values", kMaxDepth, kMaxValues));
  }
  if (node.IsNull()) return nullptr;
  if (node.IsScalar()) {
    text_of(node, budget);
    return scalar_json(node);
  }
  Json json = node.IsMap() ? Json::object() : Json::array();
  for (const auto& entry : node) {
    if (node.IsMap()) {
      json[text_of(entry.first, budget)] = to_json(entry.second, depth + 1, budget);
    } else {
      json.push_back(to_json(entry, depth + 1, budget));
    }
  }
  return json;
}

// The values as they would stand on the command line.
std::vector<std::string> values_of(const YAML::Node& node, FlagTable::Match match) {
  Budget budget;
  const Flag::Kind kind = match.flag->kind;
  if (node.IsNull()) return {};
  if (kind == Flag::Kind::kSwitch) {
    const std::optional<bool> value = boolean_of(node);
    if (!value) throw UsageError("takes true or false");
    return {*value != match.negated ? "true" : "false"};
  }
  if (kind == Flag::Kind::kJson && !node.IsScalar()) return {dump_json(to_json(node, 0, budget))};
  if (kind != Flag::Kind::kList || !node.IsSequence()) return {text_of(node, budget)};
  std::vector<std::string> values;
  for (const auto& entry : node) {
    const bool is_object = entry.IsMap() && match.flag->names.front() == "--lora-modules";
    values.push_back(is_object ? dump_json(to_json(entry, 0, budget)) : text_of(entry, budget));
  }
  return values;
}

std::string label_of(const std::string& path, const YAML::Node& key) {
  return fmt::format("{}:{}: {}", path, key.Mark().line + 1, quoted_excerpt(key.Scalar()));
}

void read_entry(const std::string& path, const YAML::Node& key, const YAML::Node& value,
                FlagTable& table) {
  const std::string label = label_of(path, key);
  const FlagTable::Match match = table.find("--" + key.Scalar());
  if (match.flag == nullptr || match.flag->names.front() == "--config") {
    throw UsageError(fmt::format("{} is not a flag that this file can set. See --help.", label));
  }
  Flag& flag = *match.flag;
  if (!flag.values.empty() && !flag.from_file) return;
  try {
    flag.values = values_of(value, match);
  } catch (const UsageError& error) {
    throw UsageError(fmt::format("{} {}.", label, error.what()));
  }
  // A template that failed to fill in the key must not start an open server.
  if (flag.kind == Flag::Kind::kList && flag.values.empty()) {
    throw UsageError(fmt::format("{} has no value. Give one, or remove the line.", label));
  }
  flag.label = label;
  flag.from_file = true;
}

void read_model(const std::string& path, const YAML::Node& model, FlagTable& top, FlagTable& own) {
  for (const auto& entry : model) {
    const std::string name = "--" + entry.first.Scalar();
    const Flag* shared = top.find(name).flag;
    if (shared != nullptr && own.find(name).flag == nullptr) {
      throw UsageError(fmt::format("{} is for the whole server. Move it out of `models`.",
                                   label_of(path, entry.first)));
    }
    if (entry.second.IsNull() && shared != nullptr && !shared->values.empty()) {
      throw UsageError(fmt::format(
          "{} has no value, so the one for all models would hold. Give one, such as auto.",
          label_of(path, entry.first)));
    }
    const bool is_on_command_line =
        shared != nullptr && !shared->values.empty() && !shared->from_file;
    if (!is_on_command_line) read_entry(path, entry.first, entry.second, own);
  }
  if (own.find("--model").flag->values.empty()) {
    throw UsageError(fmt::format("{}:{}: this entry has no `model`.", path, model.Mark().line + 1));
  }
}

void list_models(const std::string& path, const YAML::Node& key, const YAML::Node& list,
                 FlagTable& top, std::vector<ListedModel>& models) {
  const auto is_map = [](const YAML::Node& node) { return node.IsMap(); };
  if (!list.IsSequence() || list.size() == 0 || list.size() + models.size() > kMaxModels ||
      !std::all_of(list.begin(), list.end(), is_map)) {
    throw UsageError(fmt::format("{} takes 1 to {} entries, each like `- model: NAME`.",
                                 label_of(path, key), kMaxModels));
  }
  for (const YAML::Node& model : list)
    models.emplace_back([path, model, &top](FlagTable& own) { read_model(path, model, top, own); });
}

struct IgnoredEvents final : YAML::EventHandler {
  using Mark = YAML::Mark;
  using Style = YAML::EmitterStyle::value;

  void OnDocumentStart(const Mark&) override {}
  void OnDocumentEnd() override {}
  void OnNull(const Mark&, YAML::anchor_t) override {}
  void OnAlias(const Mark&, YAML::anchor_t) override {}
  void OnScalar(const Mark&, const std::string&, YAML::anchor_t, const std::string&) override {}
  void OnSequenceStart(const Mark&, const std::string&, YAML::anchor_t, Style) override {}
  void OnSequenceEnd() override {}
  void OnMapStart(const Mark&, const std::string&, YAML::anchor_t, Style) override {}
  void OnMapEnd() override {}
};

// YAML::Load would drop it in silence, and YAML::LoadAll never returns from a stray comma.
bool has_second_document(const std::string& text) {
  std::istringstream stream(text);
  YAML::Parser parser(stream);
  IgnoredEvents events;
  parser.HandleNextDocument(events);
  return parser.HandleNextDocument(events);
}

YAML::Node load(const std::string& path) {
  try {
    const std::string text = read_text_file(path);
    if (text.size() > kMaxFileBytes) {
      throw_input_error("{}: the file has {} bytes, and the limit is {}.", path, text.size(),
                        kMaxFileBytes);
    }
    if (has_second_document(text)) {
      throw_input_error("{}: more follows the first YAML document. Keep only one.", path);
    }
    return YAML::Load(text);
  } catch (const InputError& error) {
    throw UsageError(fmt::format("--config {}", error.what()));
  } catch (const YAML::Exception& error) {
    throw UsageError(
        fmt::format("{}:{}: this is not valid YAML: {}. Write `flag: value` lines, with plain "
                    "spaces and no tabs.",
                    path, error.mark.line + 1, error.msg));
  }
}

}  // namespace

std::vector<ListedModel> read_config_file(const std::string& path, FlagTable& table) {
  const YAML::Node root = load(path);
  if (!root.IsMap()) {
    throw UsageError(fmt::format("{}: expected flags and values, such as `port: 8000`.", path));
  }
  std::vector<ListedModel> models;
  for (const auto& entry : root) {
    entry.first.Scalar() == "models" ? list_models(path, entry.first, entry.second, table, models)
                                     : read_entry(path, entry.first, entry.second, table);
  }
  return models;
}

}  // namespace octavo
