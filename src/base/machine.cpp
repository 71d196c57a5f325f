#include "base/machine.h"

#include <sys/auxv.h>
#include <sys/syscall.h>
#include <unistd.h>
#if defined(__x86_64__)
#include <cpuid.h>
#endif

#include <algorithm>
#include <array>
#include <cstdlib>
#include <fstream>
#include <optional>
#include <string>
#include <thread>

#include "base/error.h"
#include "base/topology.h"

namespace octavo {
namespace {

namespace fs = std::filesystem;

// The folders of this process's cgroup and its ancestors, any of which may set a limit.
std::vector<fs::path> cgroup_folders(const fs::path& root, const std::string& controller) {
  std::vector<fs::path> folders;
  std::ifstream memberships(root / "proc/self/cgroup");
  for (std::string line; std::getline(memberships, line);) {
    // "ID:CONTROLLERS:PATH", where version 2 names no controllers.
    const size_t first = line.find(':');
    const size_t second = line.find(':', first + 1);
    if (second == std::string::npos) continue;
    const std::string controllers = line.substr(first + 1, second - first - 1);
    const bool version_2 = controllers.empty();
    if (!version_2 && ("," + controllers + ",").find("," + controller + ",") == std::string::npos) {
      continue;
    }
    fs::path folder = root / "sys/fs/cgroup" / (version_2 ? "" : controller);
    folders.push_back(folder);
    for (const fs::path& part : fs::path(line.substr(second + 1)).relative_path()) {
      folders.push_back(folder /= part);
    }
  }
  return folders;
}

// Empty for "max", a negative number or a missing file, which all mean no limit.
std::optional<int64_t> read_number(const fs::path& file, int skipped_words = 0) {
  std::ifstream in(file);
  std::string word;
  for (int i = 0; i < skipped_words; ++i) in >> word;
  int64_t value = 0;
  if (in >> value && value >= 0) return value;
  return std::nullopt;
}

std::optional<int64_t> read_field(const fs::path& file, std::string_view key) {
  std::ifstream in(file);
  int64_t value = 0;
  for (std::string word; in >> word;) {
    if (word == key && in >> value) return value;
  }
  return std::nullopt;
}

#if defined(__x86_64__)
// Linux lets a process use the tiles only once it has asked.
bool may_use_amx() {
  constexpr int kRequestPermission = 0x1023;
  constexpr int kTileData = 18;
  constexpr unsigned kInt8Bit = 1U << 25;
  std::array<unsigned, 4> words{};
  return __get_cpuid_count(7, 0, &words[0], &words[1], &words[2], &words[3]) != 0 &&
         (words[3] & kInt8Bit) != 0 &&
         ::syscall(SYS_arch_prctl, kRequestPermission, kTileData) == 0;
}
#endif

}  // namespace

int usable_cores(const fs::path& root) {
  const std::vector<int> numbers = allowed_cpu_numbers();
  int64_t cores = numbers.empty() ? std::thread::hardware_concurrency()
                                  : useful_threads(describe_cpus(numbers, root));

  const auto limit = [&](std::optional<int64_t> quota, std::optional<int64_t> period) {
    if (quota && period > 0) cores = std::min(cores, *quota / *period);
  };
  for (const fs::path& folder : cgroup_folders(root, "cpu")) {
    limit(read_number(folder / "cpu.max"), read_number(folder / "cpu.max", 1));
    limit(read_number(folder / "cpu.cfs_quota_us"), read_number(folder / "cpu.cfs_period_us"));
  }
  return static_cast<int>(std::max<int64_t>(cores, 1));
}

uint64_t available_memory_bytes(const fs::path& root) {
  const auto available_kib = read_field(root / "proc/meminfo", "MemAvailable:");
  int64_t bytes =
      available_kib ? *available_kib * 1024 : ::sysconf(_SC_PHYS_PAGES) * ::sysconf(_SC_PAGESIZE);

  // The page cache counts against a cgroup but gives way, so only anonymous memory is taken off.
  const auto limit = [&](const fs::path& folder, const char* limit_file, const char* used_key) {
    if (const auto most = read_number(folder / limit_file)) {
      bytes = std::min(bytes, *most - read_field(folder / "memory.stat", used_key).value_or(0));
    }
  };
  for (const fs::path& folder : cgroup_folders(root, "memory")) {
    limit(folder, "memory.max", "anon");
    // Above this one nothing is killed, but the process is throttled until it all but stops.
    limit(folder, "memory.high", "anon");
    limit(folder, "memory.limit_in_bytes", "total_rss");
  }
  return static_cast<uint64_t>(std::max<int64_t>(bytes, 0));
}

std::string_view name_of(Isa isa) {
  constexpr std::array kNames = {"generic", "neon", "i8mm", "avx2", "avx512", "amx"};
  return kNames[static_cast<size_t>(isa)];
}

std::vector<Isa> supported_isas() {
  std::vector<Isa> isas = {Isa::kGeneric};
#if defined(__x86_64__)
  // Highway's AVX2 target also uses BMI2 and F16C. No CPU has the former without the latter.
  if (!__builtin_cpu_supports("avx2") || !__builtin_cpu_supports("fma") ||
      !__builtin_cpu_supports("bmi2")) {
    return isas;
  }
  isas.push_back(Isa::kAvx2);
  if (__builtin_cpu_supports("avx512vnni") && __builtin_cpu_supports("avx512bw") &&
      __builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512vl")) {
    isas.push_back(Isa::kAvx512);
    if (may_use_amx()) isas.push_back(Isa::kAmx);
  }
#elif defined(__aarch64__)
  if ((::getauxval(AT_HWCAP) & HWCAP_ASIMDDP) == 0) return isas;
  isas.push_back(Isa::kNeon);
  if ((::getauxval(AT_HWCAP2) & HWCAP2_I8MM) != 0) isas.push_back(Isa::kI8mm);
#endif
  return isas;
}

Isa selected_isa() {
  const std::vector<Isa> isas = supported_isas();
  const char* wanted = std::getenv("OCTAVO_ISA");
  if (wanted == nullptr || *wanted == '\0') return isas.back();
  std::string names;
  for (const Isa isa : isas) {
    if (name_of(isa) == wanted) return isa;
    names += fmt::format("{}{}", names.empty() ? "" : ", ", name_of(isa));
  }
  throw_input_error("OCTAVO_ISA is '{}', which this CPU does not run. Unset it, or use one of: {}.",
                    wanted, names);
}

}  // namespace octavo
