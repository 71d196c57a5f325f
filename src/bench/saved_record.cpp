#include "bench/saved_record.h"

#include <algorithm>
#include <nlohmann/json.hpp>

#include "base/printable.h"
#include "bench/stored_file.h"

namespace octavo::bench {

std::optional<Settings> Fields::parent_of(std::string_view& path) const {
  std::optional<Settings> parent = object_;
  for (size_t dot = path.find('.'); parent && dot != path.npos; dot = path.find('.')) {
    parent = parent->object(path.substr(0, dot));
    path.remove_prefix(dot + 1);
  }
  return parent;
}

std::optional<double> Fields::number(std::string_view path) const {
  constexpr double kLargest = 1e15;
  const std::optional<Settings> parent = parent_of(path);
  return parent ? parent->number(path, 0, kLargest) : std::nullopt;
}

std::string Fields::text(std::string_view path) const {
  const std::optional<Settings> parent = parent_of(path);
  return parent ? escape_controls(parent->text(path).value_or("")) : "";
}

std::vector<Fields> Fields::list(std::string_view path) const {
  const std::optional<Settings> parent = parent_of(path);
  if (!parent) return {};
  const std::vector<Settings> objects = parent->objects(path);
  return {objects.begin(), objects.end()};
}

std::vector<SavedRecord> read_records(const std::vector<std::string>& paths) {
  const auto stem = [](const std::string& path) { return std::filesystem::path(path).stem(); };
  std::vector<SavedRecord> records;
  for (const std::string& path : paths) {
    const Settings file = read_stored(path, kRecordFormat);
    for (const char* key : {"promptTokens", "outputTokens", "ttftMs", "tokSOut", "gates"}) {
      if (!file.has(key)) file.refuse(key, "Every record has it, so the file is damaged.");
    }
    const bool is_unique = std::ranges::count(paths, stem(path), stem) == 1;
    records.push_back({escape_controls(is_unique ? stem(path).string() : path), Fields(file)});
  }
  return records;
}

SavedRecord parse_record(std::string_view text, const std::string& label) {
  return {label, Fields(Settings::of(parse_json(text, label), label))};
}

}  // namespace octavo::bench
