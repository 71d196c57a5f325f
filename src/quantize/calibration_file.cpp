#include "quantize/calibration_file.h"

#include <algorithm>
#include <nlohmann/json.hpp>

#include "base/error.h"
#include "base/strings.h"
#include "base/text_file.h"

namespace octavo {
namespace {

constexpr std::string_view kBlanks = " \t\n";

// The name decides. Where it says nothing, the first line does.
bool is_json_lines(const std::filesystem::path& path, std::string_view text) {
  const std::string extension = lower_case(path.extension().string());
  if (extension == ".jsonl" || extension == ".ndjson" || extension == ".json") return true;
  text.remove_prefix(std::min(text.size(), text.find_first_not_of(kBlanks)));
  return text.starts_with('{') && Json::accept(text.substr(0, text.find('\n')));
}

std::vector<TokenId> encode_messages(const Json& record, const ModelText& model) {
  const Json& messages = record["messages"];
  const auto has_role = [](const Json& message) { return message.contains("role"); };
  if (!messages.is_array() || messages.empty() || !std::ranges::all_of(messages, has_role)) {
    throw_input_error("`messages` must be a list of objects with a `role` and a `content`.");
  }
  const auto tools = record.find("tools");
  const std::string text = model.chat_template().render(
      messages, {.add_generation_prompt = false,
                 .tools = tools != record.end() && tools->is_array() ? &*tools : nullptr});
  return model.tokenizer().encode(text, {.add_special_tokens = false});
}

std::vector<TokenId> encode_record(const Json& record, const ModelText& model) {
  if (record.contains("messages") && !record["messages"].is_null()) {
    return encode_messages(record, model);
  }
  if (!record.contains("text") || !record["text"].is_string()) {
    throw_input_error("each line must be an object with a string `text` or a list `messages`.");
  }
  const auto& text = record["text"].get_ref<const std::string&>();
  if (text.empty()) return {};
  std::vector<TokenId> tokens = model.tokenizer().encode(text);
  if (!model.eos_token_ids().empty()) tokens.push_back(model.eos_token_ids().front());
  return tokens;
}

// A model's largest activations come with its first tokens, so a window starts as a request would:
// with the start of a record, unless that record alone can fill it.
void add_record(std::span<const TokenId> record, Windows& windows) {
  const size_t context = windows.context;
  const size_t end = windows.tokens.size() + record.size();
  const bool crosses = end / context > windows.tokens.size() / context;
  const auto kept = record.first(record.size() - (crosses ? end % context : 0));
  windows.tokens.insert(windows.tokens.end(), kept.begin(), kept.end());
}

}  // namespace

Windows read_calibration_file(const std::filesystem::path& path, const ModelText& model,
                              int context) {
  const std::string text = read_user_text(path);
  Windows windows = {.context = context};
  if (!is_json_lines(path, text)) {
    windows.tokens = model.tokenizer().encode(text);
    return windows;
  }
  if (const size_t start = text.find_first_not_of(kBlanks);
      start != text.npos && text[start] == '[') {
    throw_input_error(
        "{} is a JSON array, and not JSON Lines. Put each object on a line of its own, as "
        "jq -c '.[]' does.",
        path.string());
  }
  int number = 0;
  for (size_t begin = 0; begin < text.size();) {
    const size_t end = std::min(text.size(), text.find('\n', begin));
    const std::string_view line = std::string_view(text).substr(begin, end - begin);
    const std::string origin = fmt::format("{}, line {}", path.string(), ++number);
    begin = end + 1;
    if (line.find_first_not_of(kBlanks) == line.npos) continue;
    const Json record = parse_json(line, origin);
    try {
      add_record(encode_record(record, model), windows);
    } catch (const InputError& error) {
      throw_input_error("{}: {}", origin, error.what());
    }
  }
  return windows;
}

}  // namespace octavo
