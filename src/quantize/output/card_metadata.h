// The YAML at the top of a model card, from which the hub reads the licence, the languages and the
// terms of access.
#pragma once

#include <filesystem>
#include <string>
#include <vector>

namespace octavo {

struct CardMetadata {
  // Lines of YAML.
  std::string entries;
  std::vector<std::string> tags;
};

// What a source's card says that also holds for a quantized copy. If that cannot be read, it warns
// and returns nothing.
CardMetadata read_card_metadata(const std::filesystem::path& card);

// With both `---` lines. `base_model` is a hub id, or empty.
std::string front_matter(const CardMetadata& metadata, const std::string& base_model);

}  // namespace octavo
