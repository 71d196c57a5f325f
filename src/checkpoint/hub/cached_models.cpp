#include "checkpoint/hub/cached_models.h"

#include <algorithm>

#include "base/error.h"
#include "checkpoint/hub/repo_cache.h"
#include "checkpoint/settings.h"

namespace octavo {
namespace {

namespace fs = std::filesystem;

// Snapshots link to blobs, which so count once.
uint64_t bytes_under(const fs::path& folder) {
  uint64_t bytes = 0;
  std::error_code error;
  for (const auto& entry : fs::recursive_directory_iterator(
           folder, fs::directory_options::skip_permission_denied, error)) {
    if (entry.is_symlink(error) || !entry.is_regular_file(error)) continue;
    const uint64_t size = entry.file_size(error);
    if (!error) bytes += size;
  }
  return bytes;
}

void describe_snapshot(CachedModel& model) {
  std::error_code error;
  for (const auto& entry : fs::directory_iterator(model.snapshot, error)) {
    if (entry.path().extension() == ".safetensors" && entry.exists(error)) model.has_weights = true;
    if (entry.path().filename() == "adapter_config.json") model.model_type = "lora";
  }
  try {
    model.model_type =
        Settings::read(model.snapshot / "config.json").text("model_type").value_or("");
  } catch (const InputError&) {
    // The cache is shared with programs for other kinds of models.
    return;
  }
}

}  // namespace

std::vector<CachedModel> list_cached_models(const fs::path& cache_folder) {
  constexpr std::string_view kPrefix = "models--";
  std::vector<CachedModel> models;
  std::error_code error;
  const fs::directory_iterator folders(cache_folder, error);
  if (error && error != std::errc::no_such_file_or_directory)
    throw_input_error("{}: cannot list the cache: {}.", cache_folder.string(), error.message());
  for (const auto& folder : folders) {
    std::string id = folder.path().filename();
    if (!id.starts_with(kPrefix)) continue;
    id.erase(0, kPrefix.size());
    if (const size_t dashes = id.find("--"); dashes != id.npos) id.replace(dashes, 2, "/");
    CachedModel model = {id, bytes_under(folder)};
    for (const auto& snapshot : fs::directory_iterator(folder.path() / "snapshots", error))
      model.snapshot = std::max(model.snapshot, snapshot.path());
    if (model.snapshot.empty()) continue;
    const RepoCache cache(cache_folder, id);
    if (const auto commit = cache.find_commit("main"))
      model.snapshot = cache.snapshot_path(*commit);
    describe_snapshot(model);
    models.push_back(std::move(model));
  }
  std::ranges::sort(models, {}, &CachedModel::id);
  return models;
}

}  // namespace octavo
