// Lets the Python tests call src/text/grammar, over the same lines of JSON as text_driver.
#include <bit>
#include <ctime>
#include <nlohmann/json.hpp>
#include <optional>

#include "base/random.h"
#include "json_lines.h"
#include "text/grammar/grammar.h"
#include "text/tokenizer.h"

namespace octavo {
namespace {

// Processor time, which other programs on the machine disturb less than they do the clock.
double thread_ms() {
  timespec now{};
  clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
  return now.tv_sec * 1e3 + now.tv_nsec / 1e6;
}

class Session {
 public:
  Json answer(const Json& request) {
    const std::string action = request.at("action");
    if (action == "load") return load(request.at("path"));
    if (action == "compile") return compile(request.at("kind"), request.at("text"));
    if (action == "accepts") return accepts(request.at("text"));
    if (action == "time") return time_masks(request.at("text"));
    OCTAVO_CHECK(action == "walk");
    return walk(request.at("seed"), request.at("favoured"), request.at("max_tokens"));
  }

 private:
  Json load(const std::string& path) {
    grammar_.reset();
    tokenizer_ = Tokenizer(path);
    compiler_.emplace(tokenizer_, tokenizer_.size());
    return tokenizer_.size();
  }

  // Returns the milliseconds that it took.
  Json compile(const std::string& kind, const std::string& text) {
    using Kind = GrammarSpec::Kind;
    const double start_ms = thread_ms();
    grammar_ = compiler_->compile(
        {kind == "schema" ? Kind::kJsonSchema : (kind == "regex" ? Kind::kRegex : Kind::kEbnf),
         text});
    return thread_ms() - start_ms;
  }

  bool accepts(const std::string& text) const {
    GrammarMatcher matcher(grammar_);
    for (const TokenId id : tokenizer_.encode(text, {false})) {
      if (!matcher.try_accept(id)) return false;
    }
    return matcher.is_complete();
  }

  // The milliseconds of each step through a text that the grammar allows.
  Json time_masks(const std::string& text) const {
    GrammarMatcher matcher(grammar_);
    Json steps = Json::array();
    for (const TokenId id : tokenizer_.encode(text, {false})) {
      const double start_ms = thread_ms();
      OCTAVO_CHECK((matcher.allowed_tokens()[id / 32] >> (id % 32) & 1) != 0);
      matcher.accept(id);
      steps.push_back(thread_ms() - start_ms);
    }
    return steps;
  }

  // The allowed tokens that start with a favoured byte, or all if none does.
  std::vector<TokenId> candidates(std::span<const uint32_t> mask, std::string_view favoured) const {
    std::vector<TokenId> allowed;
    std::vector<TokenId> liked;
    for (size_t word = 0; word < mask.size(); ++word) {
      for (uint32_t bits = mask[word]; bits != 0; bits &= bits - 1) {
        const TokenId id = allowed.emplace_back(32 * word + std::countr_zero(bits));
        if (favoured.find(tokenizer_.token_bytes(id)[0]) != favoured.npos) liked.push_back(id);
      }
    }
    return liked.empty() ? allowed : liked;
  }

  // A random answer as a list of bytes, or null if it had not ended after `max_tokens`.
  Json walk(uint64_t seed, const std::string& favoured, int max_tokens) const {
    GrammarMatcher matcher(grammar_);
    std::vector<uint8_t> bytes;
    for (int step = 0; step < max_tokens; ++step) {
      const uint64_t bits = random_bits(seed, step);
      const std::vector<TokenId> ids =
          candidates(matcher.allowed_tokens(), bits % 4 == 0 ? "" : favoured);
      if (matcher.is_complete() && (ids.empty() || (bits >> 2) % 4 == 0)) return bytes;
      OCTAVO_CHECK(!ids.empty());
      const TokenId id = ids[(bits >> 4) % ids.size()];
      matcher.accept(id);
      const std::string_view piece = tokenizer_.token_bytes(id);
      bytes.insert(bytes.end(), piece.begin(), piece.end());
    }
    return nullptr;
  }

  Tokenizer tokenizer_ = Tokenizer::of_bytes();
  std::optional<GrammarCompiler> compiler_{std::in_place, tokenizer_, tokenizer_.size()};
  std::shared_ptr<const Grammar> grammar_;
};

}  // namespace
}  // namespace octavo

int main() {
  octavo::Session session;
  return octavo::answer_lines([&](const octavo::Json& request) { return session.answer(request); });
}
