// The input is a text, and after a NUL perhaps a tokenizer.json to encode it with.
#include "fuzz/fuzz_target.h"
#include "text/small_tokenizer.h"
#include "text/text_stream.h"
#include "text/utf8.h"

namespace octavo {
namespace {

// Returns the text, encoded and decoded.
std::string round_trip(const Tokenizer& tokenizer, std::string_view text) {
  const std::vector<TokenId> ids = tokenizer.encode(text);
  std::string whole = tokenizer.decode(ids);
  OCTAVO_CHECK(find_invalid_utf8(whole) == std::string::npos);
  TextStream stream(tokenizer, {.skip_special_tokens = false});
  std::string streamed;
  for (const TokenId id : ids) streamed += stream.push(id);
  OCTAVO_CHECK(streamed + stream.flush() == whole);
  return whole;
}

}  // namespace

void fuzz(std::string_view input) {
  static const TempFolder folder;
  const std::string_view text = take_part(input);
  OCTAVO_CHECK(round_trip(small_tokenizer(), text) == text);
  if (!input.empty()) round_trip(Tokenizer(folder.write("tokenizer.json", input)), text);
}

}  // namespace octavo
