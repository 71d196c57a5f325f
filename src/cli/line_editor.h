#pragma once

#include <memory>
#include <optional>
#include <string>

struct editline;
struct history;

namespace octavo {

// Reads lines from the terminal with editing, and a history that is never written to disk. Its
// prompt and echo go to stderr.
class LineEditor {
 public:
  LineEditor();

  // Nothing at the end of input. A line that a signal interrupts is empty. Pasted lines are one.
  std::optional<std::string> read_line(const char* prompt);

 private:
  std::unique_ptr<struct history, void (*)(struct history*)> history_;
  std::unique_ptr<editline, void (*)(editline*)> editor_;
};

}  // namespace octavo
