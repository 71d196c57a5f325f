#pragma once

#include <future>
#include <vector>

namespace octavo::bench {

// Calls work(0) to work(count - 1), each on a thread of its own. Waits for all, also if one throws.
template <class Work>
auto run_together(int count, const Work& work) {
  using Result = decltype(work(0));
  std::vector<std::future<Result>> running(count);
  for (int i = 0; i < count; ++i) running[i] = std::async(std::launch::async, work, i);
  std::vector<Result> results(count);
  for (int i = 0; i < count; ++i) results[i] = running[i].get();
  return results;
}

}  // namespace octavo::bench
