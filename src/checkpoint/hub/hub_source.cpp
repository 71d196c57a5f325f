#include "checkpoint/hub/hub_source.h"

#include <algorithm>
#include <utility>

#include "base/excerpt.h"
#include "base/log.h"
#include "checkpoint/hub/download.h"

namespace octavo {
namespace {

namespace fs = std::filesystem;

bool is_id_part(std::string_view part) {
  constexpr size_t kMaxBytes = 96;
  const auto is_word = [](unsigned char c) { return std::isalnum(c) || c == '_'; };
  return !part.empty() && part.size() <= kMaxBytes && is_word(part.front()) &&
         is_word(part.back()) &&
         std::ranges::all_of(part, [&](char c) { return is_word(c) || c == '-' || c == '.'; }) &&
         part.find("--") == part.npos && part.find("..") == part.npos;
}

class HubSource final : public ModelSource {
 public:
  HubSource(std::string id, const HubSettings& settings)
      : id_(std::move(id)),
        cache_(settings.cache_folder, id_),
        commit_(cache_.find_commit(settings.revision).value_or("")) {
    if (settings.offline && commit_.empty()) {
      throw_input_error(
          "{}: there is no such folder, revision '{}' is not in the cache at {}, and offline mode "
          "is on. Unset HF_HUB_OFFLINE and TRANSFORMERS_OFFLINE to download it.",
          id_, settings.revision, settings.cache_folder.string());
    }
    if (settings.offline) {
      why_offline_ = "offline mode is on. Unset HF_HUB_OFFLINE and TRANSFORMERS_OFFLINE";
      return;
    }
    api_.emplace(id_, settings, /*has_cached_copy=*/!commit_.empty());
    // A commit never changes.
    if (commit_ == settings.revision) return;
    try {
      resolve(settings.revision);
    } catch (const HubUnavailable& error) {
      if (commit_.empty()) throw;
      fall_back_to_cache(error);
    }
  }

  const std::string& name() const override { return id_; }

  std::optional<fs::path> find(const std::string& file_name) override {
    OCTAVO_CHECK(is_contained_path(file_name));
    if (auto path = cache_.find_file(commit_, file_name)) return path;
    if (!api_ || cache_.is_marked_absent(commit_, file_name)) return std::nullopt;
    std::optional<RemoteFile> file;
    try {
      file = api_->describe_file(commit_, file_name);
    } catch (const HubUnavailable& error) {
      // A snapshot that is being filled may lack a file that matters, such as a chat template.
      if (resolved_) throw;
      fall_back_to_cache(error);
      return std::nullopt;
    }
    if (file) return store(*file);
    cache_.mark_absent(commit_, file_name);
    return std::nullopt;
  }

  std::vector<std::string> list_files() override {
    if (!api_) return cache_.list_files(commit_);
    if (!listing_) listing_ = api_->list_files(commit_);
    return *listing_;
  }

 private:
  // The answer for any file names the commit, and config.json is needed anyway.
  void resolve(const std::string& revision) {
    if (const std::optional<RemoteFile> config = api_->describe_file(revision, "config.json")) {
      if (!cache_.find_file(config->commit, config->name)) store(*config);
      commit_ = config->commit;
      cache_.remember_commit(revision, commit_);
      resolved_ = true;
      return;
    }
    // A mirror's 404 does not say whether the file, the revision or the repository is missing.
    listing_ = api_->list_files(revision);
    refuse_missing("config.json");
  }

  fs::path store(const RemoteFile& file) {
    download_blob(*api_, cache_, file);
    return cache_.link(file.commit, file.name, file.etag);
  }

  void fall_back_to_cache(const HubUnavailable& error) {
    log_warning("{} Using the cached copy meanwhile.", error.what());
    why_offline_ = "the hub is unavailable. Mend that";
    api_.reset();
  }

  std::string advice_for_missing_file() const override {
    if (api_) return "The repository does not have it: check that it is a whole model.";
    return fmt::format("It is not in the cache, and {} to download it.", why_offline_);
  }

  std::string id_;
  RepoCache cache_;
  std::string commit_;
  // Empty when only the cache is used.
  std::optional<HubApi> api_;
  std::string why_offline_;
  // Whether the hub has answered in this run.
  bool resolved_ = false;
  std::optional<std::vector<std::string>> listing_;
};

}  // namespace

bool is_hub_id(std::string_view text) {
  const size_t slash = text.find('/');
  if (slash == text.npos) return is_id_part(text);
  return is_id_part(text.substr(0, slash)) && is_id_part(text.substr(slash + 1));
}

std::unique_ptr<ModelSource> open_hub_source(const std::string& id, const HubOptions& options) {
  const HubSettings settings = read_hub_settings(options);
  if (!is_contained_path(settings.revision)) {
    throw_input_error("{}: '{}' cannot be a revision. Give a branch, a tag or a commit.", id,
                      excerpt(settings.revision));
  }
  return std::make_unique<HubSource>(id, settings);
}

}  // namespace octavo
