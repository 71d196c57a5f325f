#include "cli/word_wrap.h"

#include <utf8proc.h>

#include <algorithm>

namespace octavo {

void WordWrap::place_word(std::string& out) {
  if (word_.empty()) return;
  constexpr int kTabColumns = 8;
  int start = column_;
  for (const char blank : gap_) start += blank == '\t' ? kTabColumns - start % kTabColumns : 1;
  const bool breaks = start + word_columns_ > columns_;
  if (breaks) gap_ = column_ > 0 ? "\n" : "";
  out.append(gap_).append(word_);
  column_ = (breaks ? 0 : start) + word_columns_;
  gap_.clear();
  word_.clear();
  word_columns_ = 0;
}

std::string WordWrap::push(std::string_view text) {
  if (columns_ == 0) return std::string(text);
  std::string out;
  while (!text.empty()) {
    utf8proc_int32_t code = 0;
    const size_t size = std::max<utf8proc_ssize_t>(
        utf8proc_iterate(reinterpret_cast<const uint8_t*>(text.data()), std::ssize(text), &code),
        1);
    const int width = utf8proc_charwidth(code);
    const bool is_blank = code == ' ' || code == '\t';
    // Chinese and Japanese have no spaces, and break between any two of their wide characters.
    if (is_blank || code == '\n' || width > 1 || word_columns_ + width > columns_) place_word(out);
    if (code == '\n') {
      out += '\n';
      gap_.clear();
      column_ = 0;
    } else {
      (is_blank ? gap_ : word_) += text.substr(0, size);
      word_columns_ += is_blank ? 0 : width;
    }
    text.remove_prefix(size);
  }
  return out;
}

std::string WordWrap::finish() {
  std::string out;
  place_word(out);
  return out;
}

}  // namespace octavo
