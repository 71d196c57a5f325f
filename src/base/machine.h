// What this process may use: cores, memory and instruction sets, container limits included.
#pragma once

#include <cstdint>
#include <filesystem>
#include <string_view>
#include <vector>

namespace octavo {

// The useful threads of the affinity mask, or the cgroup's CPU quota rounded down if that is less;
// at least 1. `root` stands for "/", so that tests can supply /proc and /sys.
int usable_cores(const std::filesystem::path& root = "/");

// What can be allocated without swapping or passing a limit of the cgroup's: max or high.
uint64_t available_memory_bytes(const std::filesystem::path& root = "/");

// kAvx512 includes VNNI, and kNeon the dot product extension. kAmx and kI8mm add matrix
// instructions to those two.
enum class Isa { kGeneric, kNeon, kI8mm, kAvx2, kAvx512, kAmx };

std::string_view name_of(Isa isa);

// Those that this CPU executes, best last.
std::vector<Isa> supported_isas();

// The best one, or the one that OCTAVO_ISA names. Throws an InputError if the CPU lacks that.
Isa selected_isa();

}  // namespace octavo
