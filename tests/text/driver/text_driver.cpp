// Lets the Python tests call src/text.
#include <nlohmann/json.hpp>

#include "base/error.h"
#include "json_lines.h"
#include "text/bpe/nfc.h"
#include "text/bpe/pre_tokenizer.h"
#include "text/chat_template.h"
#include "text/text_stream.h"
#include "text/tokenizer.h"

namespace octavo {
namespace {

const std::string& text_of(const Json& request, const char* name) {
  return request.at(name).get_ref<const std::string&>();
}

TokenizerConfig read_config(const std::filesystem::path& folder) {
  return read_tokenizer_config([&](const std::string& name) {
    return exists(folder / name) ? std::optional(folder / name) : std::nullopt;
  });
}

Json render(const Json& request) {
  TokenizerConfig config = read_config(text_of(request, "folder"));
  if (request.contains("template")) config.chat_template = {"test", text_of(request, "template")};
  return ChatTemplate(config)
      .render(request.at("messages"),
              {.add_generation_prompt = request.at("add_generation_prompt"),
               .continue_final_message = request.at("continue_final_message"),
               .tools = &request.at("tools"),
               .variables = &request.at("variables")})
      .str();
}

// Without a pattern, this splits off digits.
Json split(const Json& request) {
  bpe::PreTokenizer splitter;
  if (request.contains("pattern")) {
    splitter.add_split(text_of(request, "pattern"));
  } else {
    splitter.add_digits(true);
  }
  Json pieces = Json::array();
  splitter.split(text_of(request, "text"), bpe::TextStart::kFirst,
                 [&](std::string_view piece) { pieces.push_back(piece); });
  return pieces;
}

Json stream(const Tokenizer& tokenizer, const std::vector<TokenId>& ids, bool skip_special) {
  TextStream text_stream(tokenizer, {.skip_special_tokens = skip_special});
  std::string text;
  for (const TokenId id : ids) text += text_stream.push(id);
  return text + text_stream.flush();
}

Json answer(const Json& request, std::optional<Tokenizer>& tokenizer) {
  const std::string& action = text_of(request, "action");
  if (action == "render") return render(request);
  if (action == "split") return split(request);
  if (action == "nfc") return bpe::to_nfc(text_of(request, "text"));
  if (action == "load") return tokenizer.emplace(text_of(request, "path")).size();
  if (action == "encode") {
    return tokenizer.value().encode(text_of(request, "text"), {request.at("add_special_tokens")});
  }
  const std::vector<TokenId> ids = request.at("ids");
  const bool skip_special = request.at("skip_special_tokens");
  if (action == "stream") return stream(tokenizer.value(), ids, skip_special);
  OCTAVO_CHECK(action == "decode");
  return tokenizer.value().decode(ids, {skip_special});
}

}  // namespace
}  // namespace octavo

int main() {
  std::optional<octavo::Tokenizer> tokenizer;
  return octavo::answer_lines(
      [&](const octavo::Json& request) { return octavo::answer(request, tokenizer); });
}
