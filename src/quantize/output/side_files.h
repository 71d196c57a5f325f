// The source's files that go into a quantized model's folder as they are.
#pragma once

#include <filesystem>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "checkpoint/model_source.h"

namespace octavo {

// The new model has a card of its own, so the source's gets this name.
inline constexpr std::string_view kOriginalCard = "README.original.md";

struct SideFile {
  std::filesystem::path source;
  // Within the new folder.
  std::filesystem::path name;
};

struct SideFiles {
  std::vector<SideFile> copied;
  // The other names at the top of the source, but for its config and safetensors weights.
  std::vector<std::string> left_out;
};

// Whether a file or folder of this name changes what the model does, as a template does.
bool is_loaded_name(const std::string& name);

// Takes only a model's known files, since the new folder is made to be published, and downloads
// them. Throws an InputError if one that the model needs is a link to some other file.
SideFiles find_side_files(ModelSource& source);
// No one can read a copy who could not read its source.
void copy_side_files(std::span<const SideFile> files, const std::filesystem::path& folder);

}  // namespace octavo
