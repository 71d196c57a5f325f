#include "text/bpe/pre_tokenizer.h"

#include <string>
#include <utility>

#include "base/error.h"
#include "text/bpe/normalizer.h"

namespace octavo::bpe {

void PreTokenizer::add(Step step) {
  constexpr size_t kMaxSteps = 32;
  if (steps_.size() >= kMaxSteps) {
    throw_input_error("the pre_tokenizer has more than {} steps.", kMaxSteps);
  }
  steps_.push_back(std::move(step));
}

void PreTokenizer::add_split(std::string_view pattern, Pattern::Matches matches) {
  add({Pattern(pattern), matches});
}

void PreTokenizer::add_digits(bool individual_digits) {
  // Here the reference asks Rust, which knows the numbers of Unicode 17.
  const std::string number = R"([\p{N}\x{11DE0}-\x{11DE9}\x{16FF4}-\x{16FF6}])";
  add_split(individual_digits ? number : number + "+");
}

void PreTokenizer::add_spaces(std::string_view spelling, Prefix prefix) {
  add({.space = spelling, .prefix = prefix});
}

void PreTokenizer::add_gpt2_split() {
  add_split(R"('s|'t|'re|'ve|'m|'ll|'d| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+)");
}

void PreTokenizer::run_step(size_t index, std::string_view text, TextStart start,
                            const TextSink& sink) const {
  if (index == steps_.size()) return sink(text);
  const Step& step = steps_[index];
  if (!step.pattern) {
    std::string spelled = replace_all(text, " ", step.space);
    const bool wants_space = step.prefix == Prefix::kAlways
                                 ? start != TextStart::kGoesOn
                                 : step.prefix == Prefix::kFirst && start == TextStart::kFirst;
    if (wants_space && !spelled.starts_with(step.space)) spelled.insert(0, step.space);
    return run_step(index + 1, spelled, start, sink);
  }
  if (index + 1 == steps_.size()) return step.pattern->split(text, step.matches, sink);
  step.pattern->split(text, step.matches, [&](std::string_view piece) {
    run_step(index + 1, piece, piece.data() == text.data() ? start : TextStart::kLater, sink);
  });
}

}  // namespace octavo::bpe
