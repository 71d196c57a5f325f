#pragma once

#include <filesystem>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "base/json_object.h"

namespace octavo {

class Settings;

// Empty fields take their values from the environment, as huggingface_hub's do.
struct HubOptions {
  std::string revision;
  std::string token;
  std::filesystem::path cache_folder;
  // One that the repository must have.
  std::string main_file = "config.json";
};

// The files of one model: a folder, or one commit of a hub repository, fetched on demand.
class ModelSource {
 public:
  virtual ~ModelSource() = default;

  // The folder as the user gave it, or the hub id.
  virtual const std::string& name() const = 0;
  // Where the file is on this machine, after downloading it if need be. Empty if there is none.
  // Without the hub, it throws an InputError unless the cache has the file or records its absence.
  virtual std::optional<std::filesystem::path> find(const std::string& file_name) = 0;
  // Empty also where `find` would throw that.
  virtual std::optional<std::filesystem::path> find_if_known(const std::string& file_name) {
    return find(file_name);
  }
  virtual std::vector<std::string> list_files() = 0;

  // Like find, but throws an InputError if there is no such file.
  std::filesystem::path require(const std::string& file_name);
  // Throws the InputError for a file that `find` did not find.
  [[noreturn]] void refuse_missing(const std::string& file_name);

  // The keys of `overrides` then replace those of config.json.
  void override_config(JsonObject overrides) { config_overrides_ = std::move(overrides); }
  Settings read_config();

 private:
  // A sentence that says why a file may be missing, and what to do.
  virtual std::string advice_for_missing_file() const;

  JsonObject config_overrides_;
};

// Whether a name from a file or a server stays inside the folder that it is joined to.
bool is_contained_path(std::string_view name);

// `model` is a folder, a hub id, or the address of a model's page on the hub.
std::unique_ptr<ModelSource> open_model_source(std::string model, HubOptions hub);

}  // namespace octavo
