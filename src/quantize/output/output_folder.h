// The folder that `quantize` makes. It appears whole, or not at all.
#pragma once

#include <filesystem>
#include <span>

#include "comm/descriptor.h"

namespace octavo {

// The nearest one that exists, which is on the disk that will hold `destination`.
std::filesystem::path nearest_folder_above(const std::filesystem::path& destination);

// Throws an InputError unless a model may go to `destination`. It must be free or empty, or with
// `force` a checkpoint that `quantize` wrote. It may not hold any of `inputs`, nor lie in one.
void check_destination(const std::filesystem::path& destination, bool force,
                       std::span<const std::filesystem::path> inputs);

// A hidden folder beside the destination, which is removed in the end. Of what an earlier run left
// there, only `scratch_path` stays.
class StagedFolder {
 public:
  static bool was_left_for(const std::filesystem::path& destination);

  // Throws an InputError if another run is using it.
  explicit StagedFolder(const std::filesystem::path& destination);
  ~StagedFolder();
  StagedFolder(const StagedFolder&) = delete;
  StagedFolder& operator=(const StagedFolder&) = delete;

  // Leaves it for the next run, and returns where.
  const std::filesystem::path& keep() {
    is_kept_ = true;
    return parent_;
  }

  const std::filesystem::path& path() const { return path_; }
  // For files that are not to be published.
  std::filesystem::path scratch_path() const { return parent_ / "scratch"; }
  // Moves in all that a folder under `scratch_path` holds.
  void take_files(const std::filesystem::path& folder) const;
  // Moves it to the destination. Files there that `quantize` did not write stay, under another name
  // if they would be in the way.
  void publish(bool force);

 private:
  void move_into_destination(bool force) const;

  std::filesystem::path destination_;
  std::filesystem::path parent_;
  std::filesystem::path path_;
  Descriptor lock_;
  bool is_kept_ = false;
};

}  // namespace octavo
