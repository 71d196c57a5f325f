#include "text/bpe/pre_tokenizer.h"

#include <string>

#include "base/error.h"

namespace octavo::bpe {

void PreTokenizer::add_split(std::string_view pattern) {
  constexpr size_t kMaxSteps = 32;
  if (steps_.size() >= kMaxSteps) {
    throw_input_error("the pre_tokenizer has more than {} steps.", kMaxSteps);
  }
  steps_.emplace_back(Pattern(pattern));
}

void PreTokenizer::add_digits(bool individual_digits) {
  // Here the reference asks Rust, which knows the numbers of Unicode 17.
  const std::string number = R"([\p{N}\x{11DE0}-\x{11DE9}\x{16FF4}-\x{16FF6}])";
  add_split(individual_digits ? number : number + "+");
}

void PreTokenizer::add_prefix_space() { steps_.emplace_back(); }

void PreTokenizer::add_gpt2_split() {
  add_split(R"('s|'t|'re|'ve|'m|'ll|'d| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+)");
}

void PreTokenizer::run_step(size_t step, std::string_view text, const TextSink& sink) const {
  if (step == steps_.size()) return sink(text);
  const std::optional<Pattern>& pattern = steps_[step];
  if (!pattern) {
    return run_step(step + 1, (text.starts_with(' ') ? "" : " ") + std::string(text), sink);
  }
  if (step + 1 == steps_.size()) return pattern->split(text, sink);
  pattern->split(text, [&](std::string_view piece) { run_step(step + 1, piece, sink); });
}

}  // namespace octavo::bpe
