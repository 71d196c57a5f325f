// What an interrupted `quantize` leaves for the next run of the same job.
#pragma once

#include <filesystem>
#include <functional>
#include <string>

#include "checkpoint/archive.h"

namespace octavo {

class SavedWork {
 public:
  // Lists all that has to be saved.
  using State = std::function<void(Archive&)>;

  // Empties the folder, unless it was left by a job with the same key.
  SavedWork(std::filesystem::path folder, const std::string& key);

  // For other files that are not to be published.
  const std::filesystem::path& folder() const { return folder_; }

  // False if there is none.
  bool restore(const char* name, const State& state) const;
  // It replaces the last one of that name whole, or not at all.
  void save(const char* name, const State& state) const;
  void drop(const char* name) const;

  // Calls visit(layer) for each from `done` on, and counts it there. It saves as often as a
  // fiftieth of the time allows.
  void for_each_layer(const char* label, int layers, int& done, const State& state,
                      const std::function<void(int)>& visit) const;

 private:
  std::filesystem::path folder_;
};

// The name of what for_each_layer saves.
inline constexpr const char* kSavedLayers = "layers";

}  // namespace octavo
