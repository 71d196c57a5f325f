#include "checkpoint/output_file.h"

#include <fcntl.h>
#include <unistd.h>

#include <cerrno>
#include <system_error>
#include <utility>

#include "base/error.h"

namespace octavo {

OutputFile::OutputFile(std::filesystem::path path, std::filesystem::perms allowed)
    : path_(std::move(path)),
      descriptor_(::open(path_.c_str(), O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC,
                         0666 & static_cast<mode_t>(allowed))) {
  if (descriptor_ < 0) refuse();
}

OutputFile::OutputFile(std::filesystem::path path, Existing /*tag*/)
    : path_(std::move(path)), descriptor_(::open(path_.c_str(), O_WRONLY | O_CLOEXEC)) {
  if (descriptor_ < 0) refuse();
}

OutputFile::~OutputFile() { ::close(descriptor_); }

void OutputFile::write_at(uint64_t offset, std::span<const std::byte> bytes) {
  while (!bytes.empty()) {
    const ssize_t written =
        ::pwrite(descriptor_, bytes.data(), bytes.size(), static_cast<off_t>(offset));
    if (written < 0 && errno == EINTR) continue;
    if (written < 0) refuse();
    offset += written;
    bytes = bytes.subspan(written);
  }
}

void OutputFile::sync() {
  if (::fsync(descriptor_) != 0) refuse();
}

void OutputFile::refuse() const {
  const std::string cause = std::generic_category().message(errno);
  throw_input_error("{}: cannot write the file: {}. Free some space, or choose another folder.",
                    path_.string(), cause);
}

void write_file(const std::filesystem::path& path, std::string_view contents,
                std::filesystem::perms allowed) {
  OutputFile file(path, allowed);
  file.write_at(0, std::as_bytes(std::span(contents)));
  file.sync();
}

}  // namespace octavo
