#include "checkpoint/hub/hub_source.h"

#include <algorithm>
#include <utility>

#include "base/excerpt.h"
#include "base/log.h"
#include "checkpoint/hub/download.h"

namespace octavo {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kGoOnline = "Unset HF_HUB_OFFLINE and TRANSFORMERS_OFFLINE";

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
  HubSource(std::string id, const HubSettings& settings, std::string main_file)
      : id_(std::move(id)),
        main_file_(std::move(main_file)),
        cache_(settings.cache_folder, id_),
        commit_(cache_.find_commit(settings.revision).value_or("")),
        cache_only_(settings.offline) {
    if (settings.offline && commit_.empty()) {
      throw_input_error(
          "{}: there is no such folder, revision '{}' is not in the cache at {}, and offline mode "
          "is on. {} to download it.",
          id_, settings.revision, settings.cache_folder.string(), kGoOnline);
    }
    if (settings.offline) return;
    api_.emplace(id_, settings);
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
    if (is_recorded(file_name)) return cache_.find_file(commit_, file_name);
    // Transformers lists a folder of templates, and so never records that one of them is absent.
    if (file_name.starts_with("additional_chat_templates/") && cache_only_) {
      log_warning("{}: the cache does not say whether there is an {}, so none is used.", id_,
                  file_name);
      return std::nullopt;
    }
    if (!api_)
      refuse_unknown(file_name, fmt::format("{}: offline mode is on. {}.", id_, kGoOnline));
    try {
      return fetch(file_name, Need::kMustKnow);
    } catch (const HubUnavailable& error) {
      if (resolved_) throw;
      refuse_unknown(file_name, error.what());
    }
  }

  std::optional<fs::path> find_if_known(const std::string& file_name) override {
    if (resolved_ || is_recorded(file_name)) return find(file_name);
    if (cache_only_) return std::nullopt;
    try {
      return fetch(file_name, Need::kCanDoWithout);
    } catch (const HubUnavailable& error) {
      fall_back_to_cache(error);
      return std::nullopt;
    }
  }

  std::vector<std::string> list_files() override {
    if (cache_only_) return cache_.list_files(commit_);
    if (!listing_) listing_ = api_->list_files(commit_);
    return *listing_;
  }

 private:
  using Need = HubApi::Need;

  // The answer for any file names the commit, and this one is needed anyway.
  void resolve(const std::string& revision) {
    const Need need = commit_.empty() ? Need::kMustKnow : Need::kCanDoWithout;
    if (const auto config = api_->describe_file(revision, main_file_, need)) {
      if (!cache_.find_file(config->commit, config->name)) store(*config);
      commit_ = config->commit;
      cache_.remember_commit(revision, commit_);
      resolved_ = true;
      return;
    }
    // A mirror's 404 does not say whether the file, the revision or the repository is missing.
    listing_ = api_->list_files(revision);
    refuse_missing(main_file_);
  }

  bool is_recorded(const std::string& file_name) const {
    OCTAVO_CHECK(is_contained_path(file_name));
    return cache_.find_file(commit_, file_name) || cache_.records_absence(commit_, file_name);
  }

  std::optional<fs::path> fetch(const std::string& file_name, Need need) {
    const std::optional<RemoteFile> file = api_->describe_file(commit_, file_name, need);
    resolved_ = true;
    cache_only_ = false;
    if (file) return store(*file);
    cache_.mark_absent(commit_, file_name);
    return std::nullopt;
  }

  fs::path store(const RemoteFile& file) {
    download_blob(*api_, cache_, file);
    return cache_.link(file.commit, file.name, file.etag);
  }

  void fall_back_to_cache(const HubUnavailable& error) {
    log_warning("{} Using the cached copy meanwhile.", error.what());
    cache_only_ = true;
  }

  // A snapshot may be partial, and without such a file a model may lose its stop tokens or
  // template.
  [[noreturn]] void refuse_unknown(const std::string& file_name, std::string_view cause) const {
    throw_input_error(
        "{} The cache neither has {} nor records that the model lacks it, so the hub must be asked "
        "once. If you know that the cached copy is whole, give its folder as the model: {}",
        cause, excerpt(file_name), cache_.snapshot_path(commit_).string());
  }

  std::string advice_for_missing_file() const override {
    return "The repository does not have it: check that it is a whole model.";
  }

  std::string id_;
  std::string main_file_;
  RepoCache cache_;
  std::string commit_;
  // Empty in offline mode.
  std::optional<HubApi> api_;
  // Offline, or after the hub has failed: it is then asked only what must be known.
  bool cache_only_;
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
  return std::make_unique<HubSource>(id, settings, options.main_file);
}

}  // namespace octavo
