#pragma once

#include <memory>
#include <optional>
#include <string>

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

 private:
  Found find_opening();
  Found read_body(char byte);
  Found read_closing(char byte);
  Found give_up();
  Found release();

  ToolSet tools_;
  // Empty `closing_` means that a call is a bare object, and its opening is optional.
  std::string_view opening_;
  std::string_view closing_;
  std::string held_;
  // Set once a call has opened.
  std::unique_ptr<CallReader> reader_;
  bool body_is_whole_ = false;
  size_t closed_bytes_ = 0;
};

}  // namespace octavo
