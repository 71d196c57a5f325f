#include "quantize/output_folder.h"

#include <unistd.h>

#include <algorithm>
#include <cstdlib>

#include "base/error.h"
#include "base/files.h"

namespace octavo {
namespace {

namespace fs = std::filesystem;

[[noreturn]] void refuse_folder(const fs::path& folder, std::error_code error) {
  throw_input_error("{}: cannot make the folder: {}. Choose another with -o.", folder.string(),
                    error.message());
}

// Absolute, with links followed and no final slash.
fs::path resolved(const fs::path& path) {
  std::error_code error;
  fs::path result = fs::absolute(path, error);
  if (!error) result = fs::weakly_canonical(result, error);
  if (error) refuse_folder(path, error);
  return result.has_filename() ? result : result.parent_path();
}

bool holds(const fs::path& outer, const fs::path& inner) {
  return std::ranges::mismatch(outer, inner).in1 == outer.end();
}

bool has_subfolder(const fs::path& folder) {
  std::error_code ignored;
  return std::ranges::any_of(list_folder(folder, ignored), [&](const std::string& name) {
    return fs::is_directory(folder / name, ignored);
  });
}

void check_replacing(const fs::path& destination, bool force) {
  std::error_code error;
  if (!fs::is_directory(destination, error)) {
    throw_input_error("{} exists and is not a folder. Choose another with -o.",
                      destination.string());
  }
  if (fs::is_empty(destination, error)) return;
  if (!force) {
    throw_input_error("{} already exists. Choose another folder, or replace it with --force.",
                      destination.string());
  }
  // A slip of the hand must not cost a tree of other work.
  if (!fs::exists(destination / "config.json", error) && has_subfolder(destination)) {
    throw_input_error("{} holds other folders and no model, so --force does not replace it.",
                      destination.string());
  }
}

}  // namespace

fs::path nearest_folder_above(const fs::path& destination) {
  fs::path parent = resolved(destination).parent_path();
  std::error_code error;
  while (parent.has_relative_path() && !fs::exists(parent, error)) parent = parent.parent_path();
  return parent;
}

void check_destination(const fs::path& destination, bool force, std::span<const fs::path> inputs) {
  const fs::path target = resolved(destination);
  for (const fs::path& input : inputs) {
    if (!holds(target, resolved(input)) && !holds(resolved(input), target)) continue;
    throw_input_error("{} overlaps the input {}, which is never changed. Choose another with -o.",
                      destination.string(), input.string());
  }
  std::error_code error;
  if (fs::exists(target, error)) check_replacing(destination, force);
  if (holds(target, resolved("."))) {
    throw_input_error("{} holds the current folder, so it cannot be replaced. Name a new folder.",
                      destination.string());
  }
  if (::access((nearest_folder_above(target) / ".").c_str(), W_OK) != 0) {
    refuse_folder(destination, last_error());
  }
}

StagedFolder::StagedFolder(const fs::path& destination) : destination_(resolved(destination)) {
  std::error_code error;
  fs::create_directories(destination_.parent_path(), error);
  if (error) refuse_folder(destination, error);
  std::string name = destination_.parent_path() / ".octavo-incomplete-XXXXXX";
  if (::mkdtemp(name.data()) == nullptr) refuse_folder(destination, last_error());
  // mkdtemp's own folder is private, so the model goes in one that follows the umask.
  parent_ = name;
  path_ = parent_ / "new";
  if (fs::create_directory(path_, error)) return;
  ::rmdir(parent_.c_str());
  refuse_folder(destination, error);
}

StagedFolder::~StagedFolder() {
  std::error_code ignored;
  fs::remove_all(parent_, ignored);
}

void StagedFolder::publish(bool force) {
  const fs::path old = parent_ / "old";
  std::error_code error;
  if (force && fs::exists(destination_, error)) fs::rename(destination_, old, error);
  // This replaces an empty folder, and no other.
  if (!error) fs::rename(path_, destination_, error);
  if (!error) return;
  std::error_code ignored;
  fs::rename(old, destination_, ignored);
  refuse_folder(destination_, error);
}

}  // namespace octavo
