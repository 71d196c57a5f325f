#include "quantize/output/output_folder.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <fmt/ranges.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstdlib>

#include "base/error.h"
#include "base/files.h"
#include "base/log.h"
#include "base/mapped_file.h"
#include "checkpoint/hub/digest.h"
#include "quantize/output/side_files.h"
#include "quantize/output/written_files.h"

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

dev_t device_of(const fs::path& folder) {
  struct stat status = {};
  if (::stat(folder.c_str(), &status) != 0) refuse_folder(folder, last_error());
  return status.st_dev;
}

void check_replacing(const fs::path& destination, bool force) {
  std::error_code error;
  if (!fs::is_directory(destination, error)) {
    throw_input_error("{} exists and is not a folder. Choose another with -o.",
                      destination.string());
  }
  if (::access(destination.c_str(), R_OK | W_OK) != 0) refuse_folder(destination, last_error());
  if (device_of(destination) != device_of(destination / "..")) {
    throw_input_error("{} is a mount point, so nothing can be moved into it. Name a folder in it.",
                      destination.string());
  }
  if (fs::is_empty(destination, error)) return;
  if (!is_written_checkpoint(destination)) {
    throw_input_error(
        "{} is not empty, and is not a checkpoint that `octavo quantize` wrote, which is all that "
        "--force replaces. Choose another folder with -o.",
        destination.string());
  }
  if (!force) {
    throw_input_error("{} already exists. Choose another folder, or replace it with --force.",
                      destination.string());
  }
  // If a file cannot be read, this says so now and not after the work.
  find_written_files(destination);
}

// A loader takes a folder for a model by its config, so that leaves first and comes last.
std::vector<std::string> names_with_config_first(const fs::path& folder) {
  std::error_code error;
  std::vector<std::string> names = list_folder(folder, error);
  if (error) refuse_folder(folder, error);
  if (std::erase(names, "config.json") > 0) names.insert(names.begin(), "config.json");
  return names;
}

bool is_taken(const fs::path& path) {
  std::error_code ignored;
  return fs::exists(fs::symlink_status(path, ignored));
}

bool have_same_bytes(const fs::path& one, const fs::path& other) {
  std::error_code ignored;
  return fs::is_regular_file(fs::symlink_status(one, ignored)) &&
         fs::is_regular_file(other, ignored) && MappedFile(one).text() == MappedFile(other).text();
}

fs::path free_name_for(const fs::path& path) {
  fs::path name = path.string() + ".kept";
  for (int number = 2; is_taken(name); ++number) {
    name = fmt::format("{}.kept-{}", path.string(), number);
  }
  return name;
}

fs::path hidden_folder_for(const fs::path& destination) {
  return destination.parent_path() /
         (".octavo-incomplete-" + sha256_of(destination.filename().string()).substr(0, 12));
}

struct Move {
  fs::path from;
  fs::path to;
};

// All or none, and never over another file.
void make_moves(std::span<const Move> moves) {
  for (size_t done = 0; done < moves.size(); ++done) {
    const auto& [from, to] = moves[done];
    std::error_code error = std::make_error_code(std::errc::file_exists);
    if (!is_taken(to)) fs::rename(from, to, error);
    if (!error) continue;
    std::error_code ignored;
    for (size_t i = done; i-- > 0;) fs::rename(moves[i].to, moves[i].from, ignored);
    throw_input_error("{}: cannot be moved to {}: {}. Choose another folder with -o.",
                      from.string(), to.string(), error.message());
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

bool StagedFolder::was_left_for(const fs::path& destination) {
  return is_taken(hidden_folder_for(resolved(destination)));
}

StagedFolder::StagedFolder(const fs::path& destination)
    : destination_(resolved(destination)),
      parent_(hidden_folder_for(destination_)),
      path_(parent_ / "new") {
  std::error_code error;
  fs::create_directories(destination_.parent_path(), error);
  if (error) refuse_folder(destination, error);
  // It is private, so the model goes in one that follows the umask.
  const bool is_new = ::mkdir(parent_.c_str(), S_IRWXU) == 0;
  if (!is_new && errno != EEXIST) refuse_folder(destination, last_error());
  lock_ = Descriptor(::open(parent_.c_str(), O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC));
  struct stat status = {};
  // Its name can be foreseen, and others may write beside it.
  if (::fstat(lock_.number(), &status) != 0 || (!is_new && status.st_uid != ::geteuid())) {
    throw_input_error("{} is in the way, and is no folder of yours. Choose another with -o.",
                      parent_.string());
  }
  if (::flock(lock_.number(), LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK) {
    throw_input_error(
        "Another `octavo quantize` is writing {}. Wait for it, or choose another with -o.",
        destination.string());
  }
  fs::remove_all(path_, error);
  if (fs::create_directory(path_, error)) return;
  ::rmdir(parent_.c_str());
  refuse_folder(destination, error);
}

StagedFolder::~StagedFolder() {
  std::error_code ignored;
  fs::remove_all(is_kept_ ? path_ : parent_, ignored);
}

void StagedFolder::take_files(const fs::path& folder) const {
  std::vector<Move> moves;
  for (const std::string& name : names_with_config_first(folder)) {
    moves.push_back({folder / name, path_ / name});
  }
  make_moves(moves);
}

void StagedFolder::publish(bool force) {
  record_written_files(path_);
  if (is_taken(destination_)) return move_into_destination(force);
  make_moves(std::array{Move{path_, destination_}});
}

// File by file, so that those of others never pass through the folder that is removed.
void StagedFolder::move_into_destination(bool force) const {
  const std::vector<std::string> present = names_with_config_first(destination_);
  const bool replaces = force && is_written_checkpoint(destination_);
  if (!replaces && std::ranges::any_of(present, is_model_name)) {
    throw_input_error("Another model was put in {} meanwhile, and stays. Choose another with -o.",
                      destination_.string());
  }
  const auto written = replaces ? find_written_files(destination_) : std::set<std::string>();
  const fs::path aside = parent_ / "old";
  std::error_code ignored;
  fs::remove_all(aside, ignored);
  fs::create_directory(aside, ignored);
  std::vector<Move> moves;
  std::vector<std::string> others;
  for (const std::string& name : present) {
    const fs::path old = destination_ / name;
    if (written.contains(name) || have_same_bytes(old, path_ / name)) {
      moves.push_back({old, aside / name});
    } else if (is_taken(path_ / name) || is_model_name(name) || is_loaded_name(name)) {
      moves.push_back({old, free_name_for(old)});
      others.push_back(fmt::format("{} (now {})", name, moves.back().to.filename().string()));
    } else {
      others.push_back(name);
    }
  }
  const std::vector<std::string> fresh = names_with_config_first(path_);
  for (auto name = fresh.rbegin(); name != fresh.rend(); ++name) {
    moves.push_back({path_ / *name, destination_ / *name});
  }
  make_moves(moves);
  if (others.empty()) return;
  log_warning("{} still holds what is not part of this checkpoint: {}.", destination_.string(),
              fmt::join(others, ", "));
}

}  // namespace octavo
