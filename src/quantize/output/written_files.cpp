#include "quantize/output/written_files.h"

#include <algorithm>
#include <nlohmann/json.hpp>

#include "base/error.h"
#include "base/files.h"
#include "base/json.h"
#include "base/mapped_file.h"
#include "checkpoint/hub/digest.h"
#include "checkpoint/output_file.h"
#include "checkpoint/shard_writer.h"

namespace octavo {
namespace {

namespace fs = std::filesystem;

std::vector<std::string> names_in(const fs::path& folder) {
  std::error_code error;
  std::vector<std::string> names = list_folder(folder, error);
  if (!error) return names;
  throw_input_error("{}: cannot list the folder: {}. Choose another with -o.", folder.string(),
                    error.message());
}

// `quantize` writes no links, so these do not follow them.
fs::file_type type_of(const fs::path& path) {
  std::error_code ignored;
  return fs::symlink_status(path, ignored).type();
}

bool is_file(const fs::path& path) { return type_of(path) == fs::file_type::regular; }
bool is_folder(const fs::path& path) { return type_of(path) == fs::file_type::directory; }

bool is_written_weights(const fs::path& path) {
  return is_shard_name(path.filename()) && is_file(path) && is_written_shard(path);
}

// For a folder, an object with those of its files.
Json digest_of(const fs::path& path) {
  const auto of_file = [](const fs::path& file) {
    return is_file(file) ? Json(sha256_of(MappedFile(file).text())) : Json();
  };
  if (!is_folder(path)) return of_file(path);
  Json digests = Json::object();
  for (const std::string& name : names_in(path)) digests[name] = of_file(path / name);
  return digests;
}

}  // namespace

void record_written_files(const fs::path& folder) {
  Json digests = Json::object();
  for (const std::string& name : names_in(folder)) {
    if (!is_shard_name(name)) digests[name] = digest_of(folder / name);
  }
  write_file(folder / kWrittenFilesRecord, dump_json(digests) + '\n');
}

bool is_model_name(const std::string& name) {
  return name == "config.json" || name == kShardIndexName || is_shard_name(name);
}

bool is_written_checkpoint(const fs::path& folder) {
  std::vector<std::string> shards = names_in(folder);
  std::erase_if(shards, [](const std::string& name) { return !is_shard_name(name); });
  if (shards.empty()) return is_file(folder / kWrittenFilesRecord);
  return std::ranges::all_of(shards, [&](auto& name) { return is_written_weights(folder / name); });
}

std::set<std::string> find_written_files(const fs::path& folder) {
  const Json digests = is_file(folder / kWrittenFilesRecord)
                           ? read_json_object(folder / kWrittenFilesRecord)
                           : Json();
  const auto is_written = [&](const std::string& name) {
    const fs::path path = folder / name;
    if (is_shard_name(name)) return is_written_weights(path);
    return name == kWrittenFilesRecord ||
           (digests.contains(name) && digests[name] == digest_of(path));
  };
  std::set<std::string> written;
  for (const std::string& name : names_in(folder)) {
    if (is_written(name)) written.insert(name);
  }
  return written;
}

}  // namespace octavo
