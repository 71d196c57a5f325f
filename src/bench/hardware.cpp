#include "bench/hardware.h"

#include <fmt/core.h>

#include <cstdlib>
#include <fstream>
#include <string_view>

namespace octavo::bench {
namespace {

namespace fs = std::filesystem;

// From the first line like `KEY : value` or `KEY="value"`.
std::string read_value(const fs::path& file, std::string_view key) {
  std::ifstream in(file);
  for (std::string line; std::getline(in, line);) {
    if (!line.starts_with(key)) continue;
    line.erase(0, line.find_first_not_of(" \t:=\"", key.size()));
    return line.erase(line.find_last_not_of(" \"") + 1);
  }
  return "";
}

std::optional<uint64_t> read_kibibytes(const fs::path& file, std::string_view key) {
  const uint64_t kibibytes = std::strtoull(read_value(file, key).c_str(), nullptr, 10);
  return kibibytes == 0 ? std::nullopt : std::optional(kibibytes * 1024);
}

}  // namespace

Hardware read_hardware(const fs::path& root) {
  return {.cpu = read_value(root / "proc/cpuinfo", "model name"),
          .os = read_value(root / "etc/os-release", "PRETTY_NAME"),
          .ram_bytes = read_kibibytes(root / "proc/meminfo", "MemTotal")};
}

std::optional<uint64_t> peak_resident_bytes(int process_id) {
  const fs::path folder = fmt::format("/proc/{0}/task/{0}", process_id);
  std::optional<uint64_t> peak = read_kibibytes(folder / "status", "VmHWM");
  std::ifstream children(folder / "children");
  for (int child = 0; peak && children >> child;) *peak += peak_resident_bytes(child).value_or(0);
  return peak;
}

}  // namespace octavo::bench
