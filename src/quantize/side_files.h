// The source's files that go into a quantized model's folder as they are.
#pragma once

#include <filesystem>
#include <span>
#include <vector>

#include "checkpoint/model_source.h"

namespace octavo {

struct SideFile {
  std::filesystem::path source;
  // Within the new folder.
  std::filesystem::path name;
};

// The tokenizer, template, licence and all else but weights and config.json. Downloads them.
std::vector<SideFile> find_side_files(ModelSource& source);
void copy_side_files(std::span<const SideFile> files, const std::filesystem::path& folder);

}  // namespace octavo
