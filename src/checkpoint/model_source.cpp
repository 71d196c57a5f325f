#include "checkpoint/model_source.h"

#include <algorithm>
#include <utility>

#include "base/error.h"
#include "base/excerpt.h"
#include "base/files.h"
#include "base/log.h"
#include "base/printable.h"
#include "checkpoint/hub/hub_source.h"
#include "checkpoint/hub/hub_url.h"
#include "checkpoint/missing_file.h"

namespace octavo {
namespace {

namespace fs = std::filesystem;

class FolderSource final : public ModelSource {
 public:
  explicit FolderSource(std::string folder) : folder_(std::move(folder)) {}

  const std::string& name() const override { return folder_; }

  // A broken link or an unreadable file counts as found, so that opening it gives the reason.
  std::optional<fs::path> find(const std::string& file_name) override {
    fs::path path = fs::path(folder_) / file_name;
    std::error_code ignored;
    if (fs::symlink_status(path, ignored).type() == fs::file_type::not_found) return std::nullopt;
    return path;
  }

  std::vector<std::string> list_files() override {
    std::error_code error;
    std::vector<std::string> names = list_folder(folder_, error);
    if (error) throw_input_error("{}: cannot list the folder: {}.", folder_, error.message());
    return names;
  }

 private:
  std::string folder_;
};

// Such as "llama3.2:1b".
bool is_ollama_name(std::string_view text) {
  const size_t colon = text.find(':');
  return colon != text.npos && is_hub_id(text.substr(0, colon)) &&
         is_hub_id(text.substr(colon + 1));
}

}  // namespace

fs::path ModelSource::require(const std::string& file_name) {
  std::optional<fs::path> path = find(file_name);
  if (!path) refuse_missing(file_name);
  return *std::move(path);
}

void ModelSource::refuse_missing(const std::string& file_name) {
  const std::string reason = explain_missing_file(file_name, list_files());
  throw_input_error("{}: {} is missing. {}", name(), excerpt(file_name),
                    reason.empty() ? advice_for_missing_file() : reason);
}

std::string ModelSource::advice_for_missing_file() const {
  return "Check that this is the model's own folder, and that it was copied whole.";
}

bool is_contained_path(std::string_view name) {
  const fs::path path(name);
  return path.has_filename() && path.is_relative() && escape_controls(name) == name &&
         std::ranges::none_of(path, [](const fs::path& part) { return part == ".."; });
}

std::unique_ptr<ModelSource> open_model_source(std::string model, HubOptions hub) {
  resolve_hub_url(model, hub);
  std::error_code error;
  const fs::file_status status = fs::status(model, error);
  if (fs::is_directory(status)) {
    if (!hub.revision.empty()) log_warning("{} is a folder, so the revision has no effect.", model);
    return std::make_unique<FolderSource>(model);
  }
  if (model.ends_with(".gguf")) throw_input_error("{}: {}", excerpt(model), kGgufAdvice);
  if (fs::exists(status)) {
    throw_input_error("{}: this is a file. Give the model's folder, which holds {}.", model,
                      hub.main_file);
  }
  if (is_hub_id(model)) return open_hub_source(model, hub);
  if (is_ollama_name(model)) {
    throw_input_error("'{}': there is no such folder. {}", model, kOllamaAdvice);
  }
  if (status.type() != fs::file_type::not_found) {
    throw_input_error("{}: cannot open the folder: {}.", excerpt(model), error.message());
  }
  throw_input_error(
      "'{}': there is no such folder, and it is not a hub id of the form ORGANIZATION/NAME.",
      excerpt(model));
}

}  // namespace octavo
