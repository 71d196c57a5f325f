#pragma once

#include <optional>
#include <string>

#include "base/error.h"
#include "base/random.h"
#include "text/grammar/grammar.h"
#include "text/tokenizer.h"
#include "text/utf8.h"

namespace octavo {

// Checks on the way that masks agree with `try_accept` and that there is no dead end. Empty if the
// answer does not end soon.
inline std::optional<std::string> random_answer(const GrammarSpec& spec, uint64_t seed) {
  constexpr int kMostBytes = 160;
  static const Tokenizer tokenizer = Tokenizer::of_bytes();
  // Not shared between inputs, whose cache would make a finding depend on earlier ones.
  const GrammarCompiler compiler(tokenizer, 256);
  GrammarMatcher matcher(compiler.compile(spec));
  std::string text;
  for (int step = 0; step < kMostBytes; ++step) {
    const uint64_t bits = random_bits(seed, step);
    const std::span<const uint32_t> mask = matcher.allowed_tokens();
    const auto allows = [&](uint8_t byte) { return (mask[byte / 32] >> (byte % 32) & 1) != 0; };
    const uint8_t probe = bits >> 8;
    OCTAVO_CHECK(GrammarMatcher(matcher).try_accept(probe) == allows(probe));
    // Closing bytes are tried first, so that most answers end.
    const uint8_t first = "\"}],<\n"[(bits >> 16) % 6] + (bits % 4 == 0 ? probe : 0);
    int skipped = 0;
    while (skipped < 256 && !allows(first + skipped)) ++skipped;
    if (matcher.is_complete() && (skipped == 256 || bits % 3 == 0)) {
      OCTAVO_CHECK(find_invalid_utf8(text) == std::string::npos);
      return text;
    }
    OCTAVO_CHECK(skipped < 256);
    const uint8_t byte = first + skipped;
    matcher.accept(byte);
    text += static_cast<char>(byte);
  }
  return std::nullopt;
}

}  // namespace octavo
