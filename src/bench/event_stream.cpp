#include "bench/event_stream.h"

#include <utility>

#include "base/error.h"

namespace octavo::bench {

std::vector<std::string> EventStream::read(std::string_view piece) {
  std::vector<std::string> events;
  for (const char c : piece) {
    const bool ends_a_pair = std::exchange(after_carriage_return_, c == '\r') && c == '\n';
    if (c != '\r' && c != '\n') {
      line_ += c;
    } else if (!ends_a_pair) {
      end_line(events);
    }
  }
  if (line_.size() + data_.size() > kMaxReplyBytes) {
    throw_input_error("The server streams an event of more than {} bytes.", kMaxReplyBytes);
  }
  return events;
}

void EventStream::end_line(std::vector<std::string>& events) {
  constexpr std::string_view kField = "data:";
  if (line_.starts_with(kField)) {
    if (!data_.empty()) data_ += '\n';
    data_.append(line_, kField.size() + (line_[kField.size()] == ' ' ? 1 : 0));
  } else if (line_.empty() && !data_.empty()) {
    events.push_back(std::exchange(data_, {}));
  }
  line_.clear();
}

}  // namespace octavo::bench
