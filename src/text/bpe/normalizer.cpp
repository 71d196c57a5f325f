#include "text/bpe/normalizer.h"

#include <algorithm>
#include <utility>

#include "base/error.h"
#include "text/bpe/nfc.h"

namespace octavo::bpe {

std::string replace_all(std::string_view text, std::string_view old_part,
                        std::string_view new_part) {
  std::string result;
  for (size_t at = 0; (at = text.find(old_part)) != std::string_view::npos;) {
    result.append(text.substr(0, at)).append(new_part);
    text.remove_prefix(at + old_part.size());
  }
  return result.append(text);
}

void Normalizer::add(Step step) {
  if (step.kind == Step::Kind::kNfc && std::ranges::count(steps_, step.kind, &Step::kind) > 0)
    return;
  if (std::ranges::count(steps_, step.kind, &Step::kind) > 0 ||
      step.text.size() > kSpaceMark.size()) {
    throw_input_error(
        "the normalizer may have one Prepend and one Replace, each of up to {} bytes.",
        kSpaceMark.size());
  }
  steps_.push_back(std::move(step));
}

MarkedText Normalizer::apply(MarkedText text, bool goes_on) const {
  for (const Step& step : steps_) {
    if (step.kind == Step::Kind::kNfc) {
      text = text.changed(to_nfc);
    } else if (step.kind == Step::Kind::kReplace) {
      text = text.changed(
          [&](std::string_view run) { return replace_all(run, step.replaced, step.text); });
    } else if (text.size() > 0 && !goes_on) {
      text = MarkedText(step.text, text.first_run(text.str()).author) + text;
    }
  }
  return text;
}

}  // namespace octavo::bpe
