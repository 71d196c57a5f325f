// A record as the reports see it, whether it was just made or comes from a file.
#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "checkpoint/settings.h"

namespace octavo::bench {

// An object of a record. A path is keys with dots between them. What is absent or null gives
// nothing, and a value of another type throws an InputError that names it.
class Fields {
 public:
  explicit Fields(Settings object) : object_(std::move(object)) {}

  std::optional<double> number(std::string_view path) const;
  // With its control characters escaped.
  std::string text(std::string_view path) const;
  std::vector<Fields> list(std::string_view path) const;

 private:
  // Leaves only the last key in `path`.
  std::optional<Settings> parent_of(std::string_view& path) const;

  Settings object_;
};

struct SavedRecord {
  // Tells it from the others in a comparison.
  std::string label;
  Fields fields;
};

// Each is labelled with its file's name, or with its path if names repeat. Throws an InputError.
std::vector<SavedRecord> read_records(const std::vector<std::string>& paths);

SavedRecord parse_record(std::string_view text, const std::string& label);

}  // namespace octavo::bench
