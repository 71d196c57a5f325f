#include "bench/questions.h"

#include <fmt/core.h>

#include <algorithm>
#include <nlohmann/json.hpp>
#include <sstream>

#include "base/json.h"

namespace octavo::bench {

std::string needle_prompt(std::string filler_text) {
  const size_t middle = std::min(filler_text.find(' ', filler_text.size() / 2), filler_text.size());
  filler_text.insert(middle, fmt::format("\n\nThe secret code is {}.\n\n", kNeedleCode));
  return filler_text + kNeedleQuestion.text;
}

std::string normalize(std::string_view answer) {
  std::istringstream words{std::string(answer)};
  std::string joined;
  for (std::string word; words >> word;) joined.append(joined.empty() ? "" : " ").append(word);
  return joined;
}

bool holds_json_answer(std::string_view answer) {
  // Far more than the question's max_tokens can fill. It bounds the search below.
  constexpr size_t kMaxBytes = 1024;
  answer = answer.substr(0, kMaxBytes);
  for (size_t open = answer.find('{'); open != answer.npos; open = answer.find('{', open + 1)) {
    for (size_t close = answer.find('}', open); close != answer.npos;
         close = answer.find('}', close + 1)) {
      Json object = Json::parse(answer.substr(open, close + 1 - open), nullptr, false);
      if (!object.is_object()) continue;
      const Json sum = object["answer"];
      if ((sum == 42 || sum == "42") && object["unit"] == "meters") return true;
    }
  }
  return false;
}

}  // namespace octavo::bench
