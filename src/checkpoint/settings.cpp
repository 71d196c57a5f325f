#include "checkpoint/settings.h"

#include <algorithm>
#include <cmath>
#include <nlohmann/json.hpp>
#include <ranges>
#include <utility>

#include "base/error.h"
#include "base/excerpt.h"

namespace octavo {

Settings::Settings(std::shared_ptr<const Json> value, std::string origin, std::string prefix,
                   std::shared_ptr<Values> read)
    : value_(std::move(value)),
      origin_(std::move(origin)),
      prefix_(std::move(prefix)),
      read_(std::move(read)) {}

Settings Settings::read(const std::filesystem::path& path) {
  return of(read_json_object(path), path.string());
}

Settings Settings::of(Json object, std::string origin) {
  if (!object.is_object()) throw_input_error("{}: expected a JSON object.", origin);
  return {std::make_shared<const Json>(std::move(object)), std::move(origin), ""};
}

std::vector<Settings> Settings::parse_list(std::string_view text, const std::string& origin) {
  const auto list = std::make_shared<const Json>(parse_json(text, origin));
  if (!list->is_array()) throw_input_error("{}: expected a JSON list.", origin);
  std::vector<Settings> entries;
  for (const Json& entry : *list) entries.push_back({{list, &entry}, origin, ""});
  return entries;
}

const Json* Settings::find(std::string_view key) const {
  const auto found = value_->find(std::string(key));
  return found == value_->end() ? nullptr : &*found;
}

std::string Settings::path_of(std::string_view key) const { return prefix_ + excerpt(key); }

std::vector<std::string> Settings::keys() const {
  std::vector<std::string> all;
  for (const auto& entry : value_->items()) all.push_back(entry.key());
  return all;
}

std::vector<std::string> Settings::unread_keys() const {
  std::vector<std::string> all;
  for (const auto& entry : value_->items()) {
    if (!entry.value().is_null() && !read_->contains(&entry.value())) all.push_back(entry.key());
  }
  return all;
}

void Settings::ignore(std::string_view keys) const {
  for (const auto key : std::views::split(keys, ' ')) take({key.begin(), key.end()});
}

bool Settings::take(std::string_view key) const {
  read_->insert(find(key));
  return has(key);
}

bool Settings::has(std::string_view key) const {
  const Json* value = find(key);
  return value != nullptr && !value->is_null();
}

bool Settings::is_explicit_null(std::string_view key) const {
  return find(key) != nullptr && !has(key);
}

bool Settings::is_object(std::string_view key) const { return has(key) && find(key)->is_object(); }

bool Settings::is_set(std::string_view key) const {
  if (!has(key)) return false;
  const Json& value = *find(key);
  if (value.is_boolean()) return value.get<bool>();
  if (value.is_number()) return value.get<double>() != 0;
  return value.is_string() ? !value.get_ref<const std::string&>().empty() : !value.empty();
}

bool Settings::is_among(std::string_view key, std::string_view values) const {
  const Json list = Json::parse(values);
  return has(key) && std::find(list.begin(), list.end(), *find(key)) != list.end();
}

std::optional<bool> Settings::flag(std::string_view key) const {
  if (!take(key)) return std::nullopt;
  if (!find(key)->is_boolean()) refuse(key, "It must be true or false.");
  return find(key)->get<bool>();
}

std::optional<int> Settings::integer(std::string_view key, int least, int most) const {
  if (!take(key)) return std::nullopt;
  return checked_integer(*find(key), key, least, most);
}

int Settings::size(std::string_view key, int most, int otherwise) const {
  if (is_explicit_null(key)) refuse(key, "Expected a whole number.");
  return integer(key, 1, most).value_or(otherwise);
}

std::optional<double> Settings::number(std::string_view key, double least, double most) const {
  if (!take(key)) return std::nullopt;
  return checked_number(*find(key), key, least, most);
}

std::optional<std::string> Settings::text(std::string_view key) const {
  if (!take(key)) return std::nullopt;
  return checked_text(*find(key), key);
}

std::optional<Settings> Settings::object(std::string_view key) const {
  if (!take(key)) return std::nullopt;
  return checked_object(*find(key), key);
}

std::vector<const Json*> Settings::elements(std::string_view key) const {
  if (!take(key)) return {};
  if (!find(key)->is_array()) return {find(key)};
  std::vector<const Json*> all;
  for (const Json& element : *find(key)) all.push_back(&element);
  return all;
}

std::vector<double> Settings::numbers(std::string_view key, double least, double most) const {
  std::vector<double> all;
  for (const Json* each : elements(key)) all.push_back(checked_number(*each, key, least, most));
  return all;
}

std::vector<int> Settings::integers(std::string_view key, int least, int most) const {
  std::vector<int> all;
  for (const Json* each : elements(key)) all.push_back(checked_integer(*each, key, least, most));
  return all;
}

std::vector<std::string> Settings::texts(std::string_view key) const {
  std::vector<std::string> all;
  for (const Json* each : elements(key)) all.push_back(checked_text(*each, key));
  return all;
}

std::vector<Settings> Settings::objects(std::string_view key) const {
  std::vector<Settings> all;
  for (const Json* each : elements(key)) all.push_back(checked_object(*each, key));
  return all;
}

std::vector<Settings> Settings::named_objects(std::string_view key) const {
  std::vector<Settings> all;
  if (const std::optional<Settings> map = object(key)) {
    for (const auto& entry : map->value_->items()) {
      all.push_back(map->checked_object(entry.value(), entry.key()));
    }
  }
  return all;
}

// Some editors and libraries write 4096 as 4096.0.
int Settings::checked_integer(const Json& value, std::string_view key, int least, int most) const {
  const double whole = value.is_number() ? value.get<double>() : NAN;
  if (!(whole >= least && whole <= most) || whole != std::floor(whole)) {
    refuse(key, fmt::format("Expected a whole number from {} to {}.", least, most));
  }
  return static_cast<int>(whole);
}

double Settings::checked_number(const Json& value, std::string_view key, double least,
                                double most) const {
  const double number = value.is_number() ? value.get<double>() : NAN;
  if (!(number >= least && number <= most)) {
    refuse(key, fmt::format("It must be a number from {} to {}.", least, most));
  }
  return number;
}

std::string Settings::checked_text(const Json& value, std::string_view key) const {
  if (!value.is_string()) refuse(key, "Expected a string.");
  return value.get<std::string>();
}

Settings Settings::checked_object(const Json& value, std::string_view key) const {
  if (!value.is_object()) refuse(key, "Expected a JSON object.");
  return {{value_, &value}, origin_, path_of(key) + '.', read_};
}

void Settings::refuse(std::string_view key, std::string_view advice) const {
  const Json* value = find(key);
  throw_input_error("{}: '{}' is {}. {}", origin_, path_of(key),
                    value == nullptr ? "missing" : excerpt(dump_json(*value)), advice);
}

}  // namespace octavo
