#include "quantize/output/saved_work.h"

#include <chrono>
#include <utility>

#include "base/log.h"
#include "base/progress.h"

namespace octavo {

namespace fs = std::filesystem;

SavedWork::SavedWork(fs::path folder, const std::string& key) : folder_(std::move(folder)) {
  std::error_code ignored;
  if (fs::exists(folder_ / key, ignored)) return;
  // If these fail, writing the file says why.
  fs::remove_all(folder_, ignored);
  fs::create_directory(folder_, ignored);
  write_file(folder_ / key, "");
}

bool SavedWork::restore(const char* name, const State& state) const {
  std::error_code ignored;
  if (!fs::exists(folder_ / name, ignored)) return false;
  const MappedFile file(folder_ / name);
  Archive archive(file);
  state(archive);
  return true;
}

void SavedWork::save(const char* name, const State& state) const {
  const fs::path unfinished = folder_ / "saving";
  OutputFile file(unfinished);
  Archive archive(file);
  state(archive);
  file.sync();
  std::error_code error;
  fs::rename(unfinished, folder_ / name, error);
  if (error) throw_input_error("{}: cannot be renamed: {}.", unfinished.string(), error.message());
}

void SavedWork::drop(const char* name) const {
  std::error_code ignored;
  fs::remove(folder_ / name, ignored);
}

void SavedWork::for_each_layer(const char* label, int layers, int& done, const State& state,
                               const std::function<void(int)>& visit) const {
  using Clock = std::chrono::steady_clock;
  constexpr int kWorkPerSave = 50;
  if (done > 0) log_info("Going on from an earlier run, after {} of {} layers.", done, layers);
  Progress progress(label, layers, "layers", done);
  for (Clock::time_point next_save; done < layers;) {
    visit(done);
    progress.update(++done);
    const Clock::time_point start = Clock::now();
    if (start < next_save) continue;
    save(kSavedLayers, state);
    next_save = start + kWorkPerSave * (Clock::now() - start);
  }
}

}  // namespace octavo
