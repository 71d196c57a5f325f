#include "bench/stored_file.h"

#include <unistd.h>

#include <cerrno>
#include <cstdint>
#include <nlohmann/json.hpp>
#include <system_error>

#include "base/error.h"
#include "base/text_file.h"
#include "checkpoint/output_file.h"

namespace octavo::bench {
namespace {

namespace fs = std::filesystem;

[[noreturn]] void refuse_path(const fs::path& path, std::string_view cause) {
  throw_input_error("{}: cannot write the file: {}. Choose another path.", path.string(), cause);
}

// A link stays a link, and a device is never replaced by a file.
fs::path destination_of(const fs::path& path) {
  std::error_code error;
  const fs::file_status status = fs::status(path, error);
  if (!fs::status_known(status)) refuse_path(path, error.message());
  if (fs::exists(status) && !fs::is_regular_file(status)) refuse_path(path, "not a plain file");
  fs::path destination = fs::weakly_canonical(fs::absolute(path), error);
  if (error) refuse_path(path, error.message());
  if (::access((destination.parent_path() / "").c_str(), W_OK | X_OK) != 0) {
    refuse_path(path, std::generic_category().message(errno));
  }
  return destination;
}

}  // namespace

Json start_stored(StoredFormat format) {
  return {{"format", format.name}, {"formatVersion", format.version}};
}

std::string stored_text(const Json& object) {
  return object.dump(2, ' ', false, Json::error_handler_t::replace) + '\n';
}

Settings read_stored(const fs::path& path, StoredFormat format) {
  Settings file = Settings::of(parse_json(read_user_text(path), path.string()), path.string());
  if (file.text("format") != format.name) {
    file.refuse("format", fmt::format("Expected \"{}\", as `octavo bench {} FILE` writes it.",
                                      format.name, format.flag));
  }
  const std::optional<int> version = file.integer("formatVersion", 1, INT32_MAX);
  if (!version) file.refuse("formatVersion", "The file is damaged.");
  if (*version > format.version) {
    file.refuse("formatVersion",
                fmt::format("This release reads up to version {}: open it with a newer Octavo.",
                            format.version));
  }
  return file;
}

void check_replaceable(const fs::path& path) { destination_of(path); }

void replace_file(const fs::path& path, std::string_view contents) {
  const fs::path destination = destination_of(path);
  const fs::path partial = destination.parent_path() / fmt::format(".octavo-{}.part", ::getpid());
  std::error_code error;
  try {
    write_file(partial, contents);
    fs::rename(partial, destination, error);
    if (error) refuse_path(path, error.message());
  } catch (const InputError&) {
    fs::remove(partial, error);
    throw;
  }
}

}  // namespace octavo::bench
