// The ways in which vLLM lets a flag be written.
#include <fmt/core.h>

#include <algorithm>
#include <map>
#include <nlohmann/json.hpp>
#include <optional>

#include "base/error.h"
#include "base/json.h"
#include "cli/flag_table.h"
#include "cli/flag_values.h"

namespace octavo {
namespace {

// `--name.keys=value`
struct Spelling {
  std::string name;
  std::optional<std::string> keys;
  std::optional<std::string> value;
};

std::optional<std::string> cut_after(char separator, std::string& text) {
  const size_t place = text.find(separator);
  if (place == std::string::npos) return std::nullopt;
  std::string rest = text.substr(place + 1);
  text.resize(place);
  return rest;
}

Spelling take_apart(std::string argument) {
  if (argument.size() == 3 && argument.starts_with("-O") && argument[2] >= '0' &&
      argument[2] <= '9') {
    argument.insert(2, "=");
  }
  Spelling spelling;
  spelling.value = cut_after('=', argument);
  spelling.keys = cut_after('.', argument);
  if (argument.starts_with("--")) std::ranges::replace(argument, '_', '-');
  spelling.name = std::move(argument);
  return spelling;
}

Json json_or_text(const std::string& text) {
  // Python's spelling, which scripts written for vLLM use.
  if (text == "True" || text == "False") return text == "True";
  try {
    return parse_json(text, "");
  } catch (const InputError&) {
    return text;
  }
}

// A `+` after the last key appends to a list, with commas between the items.
std::string with_key(const std::string& earlier, const Spelling& spelling) {
  const bool appends = spelling.keys->ends_with('+');
  const std::vector<std::string> keys =
      split_at('.', spelling.keys->substr(0, spelling.keys->size() - (appends ? 1 : 0)));
  if (std::ranges::count(keys, "") > 0 || keys.size() > kMaxJsonDepth) {
    throw UsageError(fmt::format("{0} takes 1 to {1} keys after its name, as in {0}.key value.",
                                 spelling.name, kMaxJsonDepth));
  }
  Json root = earlier.empty() ? Json::object() : json_or_text(earlier);
  // The flag's reader says what is wrong with it.
  if (!root.is_object()) return earlier;
  Json* place = &root;
  for (const std::string& key : keys) {
    if (!place->is_object()) *place = Json::object();
    place = &(*place)[key];
  }
  if (appends) {
    if (!place->is_array()) *place = Json::array();
    for (const std::string& item : split_at(',', *spelling.value)) place->push_back(item);
  } else {
    *place = json_or_text(*spelling.value);
  }
  return dump_json(root);
}

}  // namespace

std::vector<std::string> respell_arguments(const std::vector<std::string>& arguments,
                                           FlagTable& table) {
  std::vector<std::string> respelled;
  std::map<const Flag*, std::string> last_values;
  auto next = arguments.begin();
  while (next != arguments.end() && *next != "--") {
    const std::string& argument = *next++;
    Spelling spelling = take_apart(argument);
    const auto [flag, negated] = table.find(spelling.name);
    if (flag == nullptr) {
      respelled.push_back(argument.starts_with("--") ? spelling.name : argument);
      continue;
    }
    const std::string& name = flag->names.front();
    if (spelling.name.starts_with("--") && !negated) flag->label = spelling.name;
    if (spelling.keys && flag->kind != Flag::Kind::kJson) {
      throw UsageError(fmt::format("{} takes no key after its name.", spelling.name));
    }
    if (flag->kind == Flag::Kind::kSwitch) {
      if (negated && spelling.value) {
        throw UsageError(fmt::format("{} takes no value.", spelling.name));
      }
      flag->values = {spelling.value.value_or(negated ? "false" : "true")};
      // It ends a list that came before it.
      respelled.push_back(name);
      continue;
    }
    // Or else a value left out would turn the next flag into a key or a name.
    const bool has_value = next != arguments.end() &&
                           !(next->starts_with("--") && table.find(take_apart(*next).name).flag);
    if (!spelling.value && has_value) spelling.value = *next++;
    if (!spelling.value) throw UsageError(fmt::format("{} needs a value.", spelling.name));
    std::string& value = last_values[flag];
    value = spelling.keys ? with_key(value, spelling) : *spelling.value;
    respelled.insert(respelled.end(), {name, value});
  }
  respelled.insert(respelled.end(), next, arguments.end());
  return respelled;
}

}  // namespace octavo
