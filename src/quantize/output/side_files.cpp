#include "quantize/output/side_files.h"

#include <fnmatch.h>

#include <algorithm>
#include <array>
#include <set>

#include "base/error.h"
#include "base/files.h"
#include "base/mapped_file.h"
#include "checkpoint/output_file.h"

namespace octavo {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kTemplateFolder = "additional_chat_templates";

// What Transformers and vLLM read.
constexpr std::array kLoadedFiles = {
    "added_tokens.json",
    "additional_chat_templates/*.jinja",
    "chat_template.jinja",
    "chat_template.json",
    "configuration_*.py",
    "generation_config.json",
    "merges.txt",
    "modeling_*.py",
    "preprocessor_config.json",
    "processor_config.json",
    "special_tokens_map.json",
    "tekken.json",
    "tokenization_*.py",
    "tokenizer.json",
    "tokenizer.model",
    "tokenizer.model.v[0-9]",
    "tokenizer_config.json",
    "video_preprocessor_config.json",
    "vocab.json",
    "vocab.txt",
    "*.tiktoken",
};

// The terms that travel with a model, without their ending.
constexpr std::array kTerms = {
    "LICEN[CS]E", "[Ll]icen[cs]e", "LICEN[CS]E-*", "MODEL_LICEN[CS]E",
    "COPYING",    "NOTICE",        "Notice",       "USE_POLICY",
};

bool matches_any(std::span<const char* const> globs, const std::string& name) {
  return std::ranges::any_of(globs, [&](const char* glob) {
    return ::fnmatch(glob, name.c_str(), FNM_PATHNAME | FNM_PERIOD) == 0;
  });
}

bool is_document(const fs::path& name) {
  const fs::path ending = name.extension();
  return name == "README.md" || (!name.has_parent_path() && matches_any(kTerms, name.stem()) &&
                                 (ending.empty() || ending == ".md" || ending == ".txt"));
}

bool is_side_file(const std::string& name) {
  return is_contained_path(name) && (matches_any(kLoadedFiles, name) || is_document(name));
}

// A link called LICENSE could publish any file of this machine. Those into the hub's cache, and
// those to the same kind of file in another folder, are a model's own.
bool leads_to_model_file(fs::path path) {
  const std::string name = path.filename();
  std::error_code error;
  while (fs::is_symlink(path, error)) {
    path = path.parent_path() / fs::read_symlink(path, error);
    if (path.parent_path().filename() == "blobs") return true;
  }
  return path.filename().string().ends_with(name) || is_side_file(path.filename());
}

std::vector<std::string> list_with_templates(ModelSource& source) {
  std::vector<std::string> names = source.list_files();
  // A hub lists the files in a folder, but a folder lists only its top.
  if (std::erase(names, kTemplateFolder) > 0) {
    std::error_code ignored;
    const fs::path folder = source.require(std::string(kTemplateFolder));
    for (const std::string& name : list_folder(folder, ignored)) {
      names.push_back(fs::path(kTemplateFolder) / name);
    }
  }
  return names;
}

std::optional<fs::path> find_side_file(ModelSource& source, const std::string& name) {
  if (!is_side_file(name)) return std::nullopt;
  std::optional<fs::path> path = source.find(name);
  std::error_code error;
  if (!path || !fs::is_regular_file(*path, error)) return std::nullopt;
  if (leads_to_model_file(*path)) return path;
  if (is_document(name)) return std::nullopt;
  throw_input_error(
      "{} is a link to {}, which may not be meant for the new folder. If it is, replace the link "
      "by a copy.",
      path->string(), fs::canonical(*path, error).string());
}

bool is_rewritten(std::string_view name) {
  return name == "config.json" ||
         (name.starts_with("model") && name.find('/') == name.npos &&
          (name.ends_with(".safetensors") || name.ends_with(".index.json")));
}

}  // namespace

bool is_loaded_name(const std::string& name) {
  return name == kTemplateFolder || matches_any(kLoadedFiles, name);
}

SideFiles find_side_files(ModelSource& source) {
  SideFiles files;
  std::set<std::string> left_out;
  for (const std::string& name : list_with_templates(source)) {
    if (const std::optional<fs::path> path = find_side_file(source, name)) {
      files.copied.push_back({*path, name == "README.md" ? kOriginalCard : name});
    } else if (!is_rewritten(name)) {
      left_out.insert(name.starts_with(kTemplateFolder) ? name : name.substr(0, name.find('/')));
    }
  }
  files.left_out.assign(left_out.begin(), left_out.end());
  return files;
}

void copy_side_files(std::span<const SideFile> files, const fs::path& folder) {
  for (const SideFile& file : files) {
    const fs::path copy = folder / file.name;
    // If this fails, writing the file says why.
    std::error_code error;
    fs::create_directories(copy.parent_path(), error);
    const MappedFile source(file.source);
    const fs::perms allowed = fs::status(file.source, error).permissions() | fs::perms::owner_all;
    write_file(copy, source.text(), allowed);
  }
}

}  // namespace octavo
