#include "quantize/side_files.h"

#include <algorithm>
#include <array>

#include "base/files.h"
#include "base/mapped_file.h"
#include "checkpoint/output_file.h"

namespace octavo {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kTemplateFolder = "additional_chat_templates";

bool is_side_file(std::string_view name) {
  constexpr std::array kWeights = {".safetensors", ".index.json", ".bin",  ".pt",      ".pth",
                                   ".ckpt",        ".gguf",       ".onnx", ".msgpack", ".h5"};
  const fs::path folder = fs::path(name).parent_path();
  return is_contained_path(name) && (folder.empty() || folder == kTemplateFolder) &&
         !name.starts_with('.') && name != "config.json" &&
         std::ranges::none_of(kWeights, [&](const char* end) { return name.ends_with(end); });
}

}  // namespace

std::vector<SideFile> find_side_files(ModelSource& source) {
  std::vector<std::string> names = source.list_files();
  // A hub lists the files in it, but a folder lists only its top.
  if (std::ranges::count(names, kTemplateFolder) > 0) {
    std::error_code ignored;
    const fs::path folder = source.require(std::string(kTemplateFolder));
    for (const std::string& name : list_folder(folder, ignored)) {
      names.push_back(fs::path(kTemplateFolder) / name);
    }
  }
  std::vector<SideFile> files;
  for (const std::string& name : names) {
    if (!is_side_file(name)) continue;
    const std::optional<fs::path> path = source.find(name);
    std::error_code error;
    if (!path || !fs::is_regular_file(*path, error)) continue;
    // The new model has a card of its own.
    files.push_back({*path, name == "README.md" ? "README.original.md" : name});
  }
  return files;
}

void copy_side_files(std::span<const SideFile> files, const fs::path& folder) {
  for (const SideFile& file : files) {
    // If this fails, writing the file says why.
    std::error_code ignored;
    fs::create_directories((folder / file.name).parent_path(), ignored);
    write_file(folder / file.name, MappedFile(file.source).text());
  }
}

}  // namespace octavo
