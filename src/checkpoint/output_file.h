#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <span>
#include <string_view>

namespace octavo {

// In a checkpoint that Octavo wrote: the SHA-256 of every file but the weights, which are known by
// their header.
inline constexpr const char* kWrittenFilesRecord = ".octavo-files.json";

// A file that is being written. Every method throws an InputError that names it and the cause.
class OutputFile {
 public:
  // A new file gets no permission that `allowed` lacks.
  explicit OutputFile(std::filesystem::path path,
                      std::filesystem::perms allowed = std::filesystem::perms::all);
  // One that is there, with what it holds.
  struct Existing {};
  OutputFile(std::filesystem::path path, Existing /*tag*/);
  ~OutputFile();
  OutputFile(const OutputFile&) = delete;
  OutputFile& operator=(const OutputFile&) = delete;

  void write_at(uint64_t offset, std::span<const std::byte> bytes);
  // Returns once the disk has it all, since some file systems only then say that they are full.
  void sync();

 private:
  [[noreturn]] void refuse() const;

  std::filesystem::path path_;
  int descriptor_;
};

void write_file(const std::filesystem::path& path, std::string_view contents,
                std::filesystem::perms allowed = std::filesystem::perms::all);

}  // namespace octavo
