// An input that starts with "{" is a JSON Schema, one with "::=" is EBNF, and any other is a regex.
#include <nlohmann/json.hpp>

#include "fuzz/fuzz_target.h"
#include "fuzz/random_answer.h"

namespace octavo {

void fuzz(std::string_view input) {
  using Kind = GrammarSpec::Kind;
  Kind kind = input.find("::=") != input.npos ? Kind::kEbnf : Kind::kRegex;
  if (input.starts_with('{')) kind = Kind::kJsonSchema;
  const std::optional<std::string> answer = random_answer({kind, std::string(input)}, input.size());
  if (answer && kind == Kind::kJsonSchema) OCTAVO_CHECK(nlohmann::json::accept(*answer));
}

}  // namespace octavo
