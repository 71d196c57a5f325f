#pragma once

#include <memory>
#include <optional>
#include <string>
#include <utility>

#include "text/output/call_reader.h"

namespace octavo {

// Tells tool calls from the text around them. What may be a call is held until it is a whole one
// or cannot become one. Its time is linear: a failed call is not searched for further ones.
class CallFinder {
 public:
  // Plain text, or a call and the text that spelled it.
  struct Found {
    std::string text;
    std::optional<ToolCall> call;
  };

  explicit CallFinder(ToolSet tools);

  Found push(char byte);
  // Releases what is held. A call that lacks only its closing tag counts.
  Found finish();
  // Of a call that is being read: the name of one of the tools, and what CallReader has settled of
  // its arguments. Those are empty if there is no such call.
  std::pair<std::string_view, std::string_view> call_so_far();

 private:
  Found find_opening();
  Found find_list_item(char byte);
  Found read_body(char byte);
  Found read_closing(char byte);
  Found read_list_separator(char byte);
  Found read_next_line(char byte);
  Found read_tagged_separator(char byte);
  Found give_up(char byte);
  Found release();

  bool is_list() const { return is_bare_list(tools_.format); }
  bool has_tags() const { return octavo::has_tags(tools_.format); }

  ToolSet tools_;
  // Without tags a call is a bare object, and its opening is optional.
  Tags tags_;
  std::string held_;
  // Set once a call has opened.
  std::unique_ptr<CallReader> reader_;
  bool body_is_whole_ = false;
  size_t closed_bytes_ = 0;
  // In a list: what is held of its opening, without blanks, and whether a comma came before.
  std::string list_marks_;
  bool follows_comma_ = false;
  // One pair of tags may hold a list too.
  bool may_open_list_ = false;
  bool in_tagged_list_ = false;
};

}  // namespace octavo
