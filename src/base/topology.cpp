#include "base/topology.h"

#include <fmt/core.h>
#include <sched.h>

#include <algorithm>
#include <cmath>
#include <fstream>
#include <map>
#include <set>
#include <string>
#include <tuple>

namespace octavo {
namespace {

// Cores of one kind differ a little in their highest clock, so speeds are rounded.
constexpr double kSpeedSteps = 4;
// Intel's efficiency cores have half the vector units, which no file of /sys says.
constexpr double kAtomSpeed = 0.5;

// Such as "0-3,8".
std::set<int> read_cpu_list(const std::filesystem::path& file) {
  std::set<int> numbers;
  std::ifstream in(file);
  int last = 0;
  char joint = ',';
  for (int number = 0; in >> number; last = number, in >> joint) {
    for (int each = joint == '-' ? last : number; each <= number; ++each) numbers.insert(each);
  }
  return numbers;
}

double read_speed(const std::filesystem::path& cpu_folder) {
  for (const char* name : {"cpu_capacity", "cpufreq/cpuinfo_max_freq"}) {
    if (double speed = 0; std::ifstream(cpu_folder / name) >> speed && speed > 0) return speed;
  }
  return 1;
}

}  // namespace

std::vector<int> allowed_cpu_numbers() {
  cpu_set_t mask{};
  ::sched_getaffinity(0, sizeof mask, &mask);
  std::vector<int> numbers;
  for (int number = 0; number < CPU_SETSIZE; ++number) {
    if (CPU_ISSET(number, &mask)) numbers.push_back(number);
  }
  return numbers;
}

std::vector<Cpu> describe_cpus(std::span<const int> numbers, const std::filesystem::path& root) {
  const std::filesystem::path devices = root / "sys/devices";
  std::map<int, int> nodes;
  for (const int node : read_cpu_list(devices / "system/node/online")) {
    for (const int number :
         read_cpu_list(devices / fmt::format("system/node/node{}/cpulist", node))) {
      nodes[number] = node;
    }
  }
  const std::set<int> atoms = read_cpu_list(devices / "cpu_atom/cpus");
  std::vector<Cpu> cpus;
  double fastest = 0;
  for (const int number : numbers) {
    const std::filesystem::path folder = devices / fmt::format("system/cpu/cpu{}", number);
    Cpu& cpu = cpus.emplace_back(Cpu{.number = number, .node = nodes[number]});
    for (const int other : read_cpu_list(folder / "topology/thread_siblings_list")) {
      cpu.sibling += other < number && std::ranges::binary_search(numbers, other) ? 1 : 0;
    }
    cpu.speed = atoms.empty() ? read_speed(folder) : atoms.contains(number) ? kAtomSpeed : 1;
    fastest = std::max(fastest, cpu.speed);
  }
  for (Cpu& cpu : cpus)
    cpu.speed = std::max(std::round(kSpeedSteps * cpu.speed / fastest), 1.0) / kSpeedSteps;
  return cpus;
}

int useful_threads(std::span<const Cpu> cpus) {
  constexpr int kSmallMachine = 8;
  const auto count = static_cast<int>(cpus.size());
  return count <= kSmallMachine ? count
                                : static_cast<int>(std::ranges::count(cpus, 0, &Cpu::sibling));
}

std::vector<ThreadPlace> place_threads(std::span<const Cpu> cpus, int threads) {
  using Domain = std::pair<int, double>;
  const auto domain_of = [](const Cpu& cpu) { return Domain(cpu.node, -cpu.speed); };
  std::map<Domain, std::vector<int>> domains;
  std::map<std::pair<Domain, int>, int> counts;
  std::vector<std::tuple<int, double, int, Domain>> order;
  int most_fast_cores = 0;
  for (const Cpu& cpu : cpus) {
    domains[domain_of(cpu)].push_back(cpu.number);
    const int count = ++counts[{domain_of(cpu), cpu.sibling}];
    order.emplace_back(cpu.sibling, -cpu.speed, count, domain_of(cpu));
    if (cpu.speed == 1) most_fast_cores = std::max(most_fast_cores, count);
  }
  if (domains.size() < 2 || threads <= most_fast_cores || threads > std::ssize(cpus)) {
    return std::vector<ThreadPlace>(threads);
  }
  std::ranges::sort(order);
  std::multiset<Domain> chosen;
  for (int thread = 0; thread < threads; ++thread) chosen.insert(std::get<Domain>(order[thread]));
  std::vector<ThreadPlace> places;
  places.reserve(threads);
  for (const Domain& domain : chosen) places.push_back({domains[domain], -domain.second});
  return places;
}

}  // namespace octavo
