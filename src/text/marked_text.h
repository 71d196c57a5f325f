#pragma once

#include <cstddef>
#include <functional>
#include <string>
#include <string_view>
#include <vector>

namespace octavo {

// Only the template may spell a control token. In a request's text the same spelling is just text.
enum class Author { kTemplate, kRequest };

// Text that remembers the author of each of its bytes. Every `part` below is a view into str().
class MarkedText {
 public:
  struct Run {
    std::string_view text;
    Author author;
  };

  MarkedText() = default;
  MarkedText(std::string text, Author author);

  const std::string& str() const { return text_; }
  size_t size() const { return text_.size(); }

  void append(std::string_view text, Author author);
  void append(const MarkedText& source) { append(source, source.text_); }
  void append(const MarkedText& source, std::string_view part);
  MarkedText slice(std::string_view part) const;

  // The longest start of `part` that has one author.
  Run first_run(std::string_view part) const;
  // Applies `change`, which works a character at a time, to each run.
  MarkedText changed(const std::function<std::string(std::string_view)>& change) const;

 private:
  std::string text_;
  // The offsets at which the author changes. Before the first, it is the template.
  std::vector<size_t> turns_;
};

MarkedText operator+(MarkedText left, const MarkedText& right);

}  // namespace octavo
