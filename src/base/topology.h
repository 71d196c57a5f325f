// Which of the machine's processors a pool's threads should run on.
#pragma once

#include <filesystem>
#include <span>
#include <vector>

namespace octavo {

// One hardware thread.
struct Cpu {
  int number = 0;
  int node = 0;
  // 0 for the first thread of its core, 1 for the next.
  int sibling = 0;
  // Relative to the fastest core.
  double speed = 1;
};

// Those in this process's affinity mask.
std::vector<int> allowed_cpu_numbers();

// What /sys leaves out counts as one node of equal cores. `root` stands for "/".
std::vector<Cpu> describe_cpus(std::span<const int> numbers,
                               const std::filesystem::path& root = "/");

// One for each core. On a small machine memory is read faster with every hardware thread.
int useful_threads(std::span<const Cpu> cpus);

// Where one thread of a pool runs.
struct ThreadPlace {
  // The cores of one kind on one node, among which the system chooses. Empty for anywhere.
  std::vector<int> cpu_numbers;
  double speed = 1;
};

// Whole and fast cores come first, evenly from all nodes, and neighbouring threads share a node.
// Threads that fit on one node's fast cores are left to the system, which knows what else runs.
std::vector<ThreadPlace> place_threads(std::span<const Cpu> cpus, int threads);

}  // namespace octavo
