#include "base/files.h"

#include <algorithm>

namespace octavo {

// A range-based loop would throw where reading the folder fails.
std::vector<std::string> list_folder(const std::filesystem::path& folder, std::error_code& error) {
  std::vector<std::string> names;
  for (std::filesystem::directory_iterator entry(folder, error); !error && entry != end(entry);
       entry.increment(error)) {
    names.push_back(entry->path().filename());
  }
  std::ranges::sort(names);
  return names;
}

}  // namespace octavo
