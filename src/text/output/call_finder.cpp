#include "text/output/call_finder.h"

#include <utility>

namespace octavo {

CallFinder::CallFinder(ToolSet tools)
    : tools_(std::move(tools)),
      opening_(tools_.format == ToolFormat::kLlama3Json ? "<|python_tag|>" : kCallOpen),
      closing_(tools_.format == ToolFormat::kLlama3Json ? "" : kCallClose) {}

CallFinder::Found CallFinder::push(char byte) {
  held_ += byte;
  if (!reader_) return find_opening();
  return body_is_whole_ ? read_closing(byte) : read_body(byte);
}

CallFinder::Found CallFinder::finish() { return release(); }

// Keeps the end of the held text that may open a call.
CallFinder::Found CallFinder::find_opening() {
  const bool opens_object = closing_.empty() && held_.back() == '{';
  size_t start = opens_object ? held_.size() - 1 : held_.rfind('<');
  if (start == std::string::npos ||
      !(opens_object || opening_.starts_with(std::string_view(held_).substr(start)))) {
    start = held_.size();
  }
  Found before{held_.substr(0, start)};
  held_.erase(0, start);
  if (opens_object || held_ == opening_) {
    reader_ = tools_.format == ToolFormat::kQwen3Xml ? make_xml_call_reader(tools_)
                                                     : make_json_call_reader();
    if (opens_object) reader_->read('{');
  }
  return before;
}

CallFinder::Found CallFinder::read_body(char byte) {
  const CallReader::Progress progress = reader_->read(byte);
  if (progress == CallReader::Progress::kOpen) return {};
  if (progress == CallReader::Progress::kNotACall) return give_up();
  // Without tags, only a tool's name tells a call from other JSON.
  if (closing_.empty() && find_parameters(tools_, reader_->call().name) == nullptr) {
    return give_up();
  }
  body_is_whole_ = true;
  return closing_.empty() ? release() : Found();
}

CallFinder::Found CallFinder::read_closing(char byte) {
  if (closed_bytes_ == 0 && is_blank(byte)) return {};
  if (byte != closing_[closed_bytes_]) return give_up();
  return ++closed_bytes_ == closing_.size() ? release() : Found();
}

CallFinder::Found CallFinder::give_up() {
  body_is_whole_ = false;
  held_ = release().text;
  return find_opening();
}

CallFinder::Found CallFinder::release() {
  Found found{std::exchange(held_, {})};
  if (std::exchange(body_is_whole_, false)) found.call = reader_->call();
  reader_.reset();
  closed_bytes_ = 0;
  return found;
}

}  // namespace octavo
