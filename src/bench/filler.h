// Plain prose of any length, for prompts.
#pragma once

#include <cstddef>
#include <functional>
#include <string>

namespace octavo::bench {

// One passage, repeated and cut.
std::string filler(size_t size_bytes);

struct FittedText {
  std::string text;
  int tokens = 0;
};

// `start` and then filler, with `tokens - slack` to `tokens` tokens by `count`. If a few counts
// find no such text, it is the longest one found that is shorter, or else one byte of filler.
FittedText fit_filler(const std::string& start, int tokens, int slack,
                      const std::function<int(const std::string&)>& count);

}  // namespace octavo::bench
