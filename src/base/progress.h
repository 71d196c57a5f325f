#pragma once

#include <chrono>
#include <cstdint>
#include <string>
#include <string_view>

namespace octavo {

// Progress through a number of bytes, or of `unit`s, with the time left: a bar on stderr if that is
// a terminal, and otherwise a log line every few seconds. Work that ends quickly shows nothing.
class Progress {
 public:
  Progress(std::string label, uint64_t total, std::string_view unit = {}, uint64_t done_before = 0);
  ~Progress();
  Progress(const Progress&) = delete;
  Progress& operator=(const Progress&) = delete;

  void update(uint64_t done);

 private:
  std::string label_;
  uint64_t total_;
  std::string total_text_;
  uint64_t done_before_;
  bool on_terminal_;
  bool drawn_ = false;
  std::chrono::steady_clock::time_point start_ = std::chrono::steady_clock::now();
  std::chrono::steady_clock::time_point last_shown_ = start_;
};

}  // namespace octavo
