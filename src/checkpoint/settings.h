#pragma once

#include <filesystem>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "base/json.h"

namespace octavo {

// A JSON object whose values are read by type. A null value counts as an absent one. Any other
// mismatch throws an InputError that names the file, the field and what it holds. It remembers
// which values were read, so that none is dropped in silence.
class Settings {
 public:
  static Settings read(const std::filesystem::path& path);
  static Settings of(Json object, std::string origin);
  // `text` is a list of objects.
  static std::vector<Settings> parse_list(std::string_view text, const std::string& origin);

  const std::string& origin() const { return origin_; }
  // With the keys that lead to this object, for a message.
  std::string path_of(std::string_view key) const;
  std::vector<std::string> keys() const;
  // Those with a value that was neither read nor ignored. `has` and `is_*` do not count as reading.
  std::vector<std::string> unread_keys() const;
  // For keys that cannot change a result, with spaces between them.
  void ignore(std::string_view keys) const;

  bool has(std::string_view key) const;
  bool is_explicit_null(std::string_view key) const;
  bool is_object(std::string_view key) const;
  // Whether Python would take the value as true: not absent, false, zero or empty.
  bool is_set(std::string_view key) const;
  // `values` is the text of a JSON list.
  bool is_among(std::string_view key, std::string_view values) const;

  std::optional<bool> flag(std::string_view key) const;
  std::optional<int> integer(std::string_view key, int least, int most) const;
  // A size of the model, from 1 up. Transformers takes no null for one.
  int size(std::string_view key, int most, int otherwise) const;
  std::optional<double> number(std::string_view key, double least, double most) const;
  std::optional<std::string> text(std::string_view key) const;
  std::optional<Settings> object(std::string_view key) const;

  // These four take a list, or one value in its place.
  std::vector<double> numbers(std::string_view key, double least, double most) const;
  std::vector<int> integers(std::string_view key, int least, int most) const;
  std::vector<std::string> texts(std::string_view key) const;
  std::vector<Settings> objects(std::string_view key) const;
  // The values of an object that maps names to objects.
  std::vector<Settings> named_objects(std::string_view key) const;

  // Throws "FILE: 'KEY' is VALUE. ADVICE".
  [[noreturn]] void refuse(std::string_view key, std::string_view advice) const;

 private:
  using Values = std::set<const Json*>;

  Settings(std::shared_ptr<const Json> value, std::string origin, std::string prefix,
           std::shared_ptr<Values> read = std::make_shared<Values>());
  const Json* find(std::string_view key) const;
  // As `has`, for one who will read it.
  bool take(std::string_view key) const;
  std::vector<const Json*> elements(std::string_view key) const;
  int checked_integer(const Json& value, std::string_view key, int least, int most) const;
  double checked_number(const Json& value, std::string_view key, double least, double most) const;
  std::string checked_text(const Json& value, std::string_view key) const;
  Settings checked_object(const Json& value, std::string_view key) const;

  std::shared_ptr<const Json> value_;
  std::string origin_;
  // The keys that lead here, each followed by a dot.
  std::string prefix_;
  // Shared with copies, and with the objects inside.
  std::shared_ptr<Values> read_;
};

}  // namespace octavo
