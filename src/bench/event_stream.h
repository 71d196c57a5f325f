#pragma once

#include <cstddef>
#include <string>
#include <string_view>
#include <vector>

namespace octavo::bench {

// Of a whole reply, or of one event.
inline constexpr size_t kMaxReplyBytes = size_t{16} << 20;

// Reads server-sent events from pieces that may be cut anywhere.
class EventStream {
 public:
  // The data of each event that this piece completes. Throws an InputError if one is too large.
  std::vector<std::string> read(std::string_view piece);

 private:
  void end_line(std::vector<std::string>& events);

  std::string line_;
  std::string data_;
  bool after_carriage_return_ = false;
};

}  // namespace octavo::bench
