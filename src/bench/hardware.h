#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>

namespace octavo::bench {

// What the system does not say stays empty.
struct Hardware {
  std::string cpu;
  std::string os;
  std::optional<uint64_t> ram_bytes;
};

// Of CUDA or OpenCL.
struct DeviceUsed {
  std::string name;
  std::string driver;
  // False for a processor behind a GPU's interface, such as PoCL.
  bool is_gpu = false;
  int count = 1;
  // Of each. Empty if it shares the processor's memory.
  std::optional<uint64_t> own_bytes;
};

// `root` stands for "/", so that tests can supply /proc and /etc.
Hardware read_hardware(const std::filesystem::path& root = "/");

// The most that a running process has had resident so far, added to the same of its descendants.
std::optional<uint64_t> peak_resident_bytes(int process_id);

}  // namespace octavo::bench
