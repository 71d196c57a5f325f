#pragma once

#include <string>
#include <string_view>

namespace octavo {

// Breaks a text that comes in pieces between its words.
class WordWrap {
 public:
  // With 0 columns, nothing is changed.
  explicit WordWrap(int columns) : columns_(columns) {}

  // Takes whole UTF-8 characters, and gives what can be shown. The last word waits for its end.
  std::string push(std::string_view text);
  std::string finish();

 private:
  void place_word(std::string& out);

  int columns_;
  int column_ = 0;
  // Spaces and tabs, which a break replaces.
  std::string gap_;
  std::string word_;
  int word_columns_ = 0;
};

}  // namespace octavo
