#include "text/marked_text.h"

#include <algorithm>
#include <utility>

namespace octavo {
namespace {

Author author_after(size_t turns) { return turns % 2 == 0 ? Author::kTemplate : Author::kRequest; }

}  // namespace

MarkedText::MarkedText(std::string text, Author author) : text_(std::move(text)) {
  if (author == Author::kRequest && !text_.empty()) turns_.push_back(0);
}

void MarkedText::append(std::string_view text, Author author) {
  if (text.empty()) return;
  if (author != author_after(turns_.size())) turns_.push_back(text_.size());
  text_ += text;
}

void MarkedText::append(const MarkedText& source, std::string_view part) {
  while (!part.empty()) {
    const Run run = source.first_run(part);
    append(run.text, run.author);
    part.remove_prefix(run.text.size());
  }
}

MarkedText MarkedText::slice(std::string_view part) const {
  MarkedText result;
  result.append(*this, part);
  return result;
}

MarkedText::Run MarkedText::first_run(std::string_view part) const {
  const size_t begin = part.data() - text_.data();
  const auto next_turn = std::ranges::upper_bound(turns_, begin);
  return {next_turn == turns_.end() ? part : part.substr(0, *next_turn - begin),
          author_after(next_turn - turns_.begin())};
}

MarkedText MarkedText::changed(const std::function<std::string(std::string_view)>& change) const {
  MarkedText result;
  for (std::string_view rest = text_; !rest.empty();) {
    const Run run = first_run(rest);
    result.append(change(run.text), run.author);
    rest.remove_prefix(run.text.size());
  }
  return result;
}

MarkedText operator+(MarkedText left, const MarkedText& right) {
  left.append(right);
  return left;
}

}  // namespace octavo
