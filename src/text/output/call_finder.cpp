#include "text/output/call_finder.h"

#include <utility>

namespace octavo {

CallFinder::CallFinder(ToolSet tools)
    : tools_(std::move(tools)),
      tags_(has_tags() ? tags_of(tools_.format) : Tags{"<|python_tag|>"}) {}

CallFinder::Found CallFinder::push(char byte) {
  held_ += byte;
  if (!reader_) return is_list() ? find_list_item(byte) : find_opening();
  if (!body_is_whole_) return read_body(byte);
  if (in_tagged_list_) return read_tagged_separator(byte);
  if (tools_.format == ToolFormat::kOlmo3 && closed_bytes_ == 0) return read_next_line(byte);
  return is_list() ? read_list_separator(byte) : read_closing(byte);
}

CallFinder::Found CallFinder::finish() { return release(); }

std::pair<std::string_view, std::string_view> CallFinder::call_so_far() {
  if (!reader_) return {};
  const std::string_view arguments = reader_->arguments_so_far();
  const std::string& name = reader_->call().name;
  if (arguments.empty() || find_parameters(tools_, name) == nullptr) return {};
  return {name, arguments};
}

// Keeps the end of the held text that may open a call.
CallFinder::Found CallFinder::find_opening() {
  const bool opens_object = !has_tags() && held_.back() == '{';
  size_t start = opens_object ? held_.size() - 1 : held_.rfind(tags_.open.front());
  if (start == std::string::npos ||
      !(opens_object || tags_.open.starts_with(std::string_view(held_).substr(start)))) {
    start = held_.size();
  }
  Found before{held_.substr(0, start)};
  held_.erase(0, start);
  if (opens_object || held_ == tags_.open) {
    if (has_bare_name(tools_.format)) {
      reader_ = make_named_call_reader(tools_.format);
      return before;
    }
    reader_ = tools_.format == ToolFormat::kQwen3Xml ? make_xml_call_reader(tools_)
                                                     : make_json_call_reader();
    if (opens_object) reader_->read('{');
    may_open_list_ = has_tags() && tools_.format != ToolFormat::kQwen3Xml;
  }
  return before;
}

// The marker before a list is optional. It is a special token, and those are left out of the text
// by default.
CallFinder::Found CallFinder::find_list_item(char byte) {
  if (is_blank(byte) && (follows_comma_ || !list_marks_.empty())) return {};
  list_marks_ += byte;
  std::string_view marks = list_marks_;
  // Granite 3.1 often spells a tag in place of its token.
  const std::string_view own = list_marker(tools_.format);
  for (const std::string_view marker :
       {own, tools_.format == ToolFormat::kGranite ? kCallOpen : own}) {
    if (marker.starts_with(list_marks_)) return {};
    if (list_marks_.starts_with(marker))
      marks = std::string_view(list_marks_).substr(marker.size());
  }
  if (marks == "[") return {};
  const bool opens_call = marks == "[{" || (follows_comma_ && marks == "{");
  follows_comma_ = false;
  list_marks_.clear();
  if (!opens_call) return give_up(byte);
  reader_ = make_json_call_reader();
  reader_->read('{');
  return {};
}

CallFinder::Found CallFinder::read_body(char byte) {
  if (!is_blank(byte) && std::exchange(may_open_list_, false) && byte == '[') {
    in_tagged_list_ = true;
    return {};
  }
  const CallReader::Progress progress = reader_->read(byte);
  if (progress == CallReader::Progress::kOpen) return {};
  if (progress == CallReader::Progress::kNotACall) return give_up(byte);
  // Without tags, only a tool's name tells a call from other JSON.
  if (!has_tags() && find_parameters(tools_, reader_->call().name) == nullptr) {
    return give_up(byte);
  }
  body_is_whole_ = true;
  return !tags_.close.empty() || is_list() ? Found() : release();
}

CallFinder::Found CallFinder::read_closing(char byte) {
  if (closed_bytes_ == 0 && is_blank(byte)) return {};
  if (byte != tags_.close[closed_bytes_]) return give_up(byte);
  return ++closed_bytes_ == tags_.close.size() ? release() : Found();
}

CallFinder::Found CallFinder::read_next_line(char byte) {
  if (byte == ',') return {};
  if (is_blank(byte) || byte == tags_.close.front()) return read_closing(byte);
  held_.pop_back();
  Found found = release();
  held_ = byte;
  reader_ = make_named_call_reader(tools_.format);
  reader_->read(byte);
  return found;
}

CallFinder::Found CallFinder::read_list_separator(char byte) {
  if (is_blank(byte)) return {};
  follows_comma_ = byte == ',';
  return follows_comma_ || byte == ']' ? release() : give_up(byte);
}

CallFinder::Found CallFinder::read_tagged_separator(char byte) {
  in_tagged_list_ = byte != ']';
  if (is_blank(byte) || byte == ']') return {};
  if (byte != ',') return give_up(byte);
  Found found = release();
  reader_ = make_json_call_reader();
  in_tagged_list_ = true;
  return found;
}

// What is held is text, but its end may open another call.
CallFinder::Found CallFinder::give_up(char byte) {
  body_is_whole_ = false;
  Found found = release();
  if (!is_list()) {
    held_ = std::move(found.text);
    return find_opening();
  }
  if (byte == '[' || byte == list_marker(tools_.format).front()) {
    found.text.pop_back();
    held_ = list_marks_ = byte;
  }
  return found;
}

CallFinder::Found CallFinder::release() {
  Found found{std::exchange(held_, {})};
  if (std::exchange(body_is_whole_, false)) found.call = reader_->call();
  reader_.reset();
  closed_bytes_ = 0;
  in_tagged_list_ = false;
  return found;
}

}  // namespace octavo
