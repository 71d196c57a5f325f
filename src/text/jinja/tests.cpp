// The tests that follow `is`.
#include <array>

#include "text/jinja/builtins.h"
#include "text/jinja/operators.h"

namespace octavo::jinja {
namespace {

std::optional<bool> test_kind(std::string_view name, const Value& value) {
  if (name == "defined") return !value.is(Type::kUndefined);
  if (name == "undefined") return value.is(Type::kUndefined);
  if (name == "none") return value.is(Type::kNone);
  if (name == "string") return value.is(Type::kString);
  if (name == "mapping") return value.is(Type::kDict);
  if (name == "boolean") return value.is(Type::kBool);
  if (name == "true") return value.is(Type::kBool) && value.is_true();
  if (name == "false") return value.is(Type::kBool) && !value.is_true();
  if (name == "integer") return value.is(Type::kInteger);
  if (name == "float") return value.is(Type::kFloat);
  if (name == "number") return value.is_number();
  // Jinja's undefined value acts as an empty collection.
  const bool is_collection = value.has_items() || value.is(Type::kString) ||
                             value.is(Type::kDict) || value.is(Type::kUndefined);
  if (name == "iterable") return is_collection;
  if (name == "sequence") return is_collection && !value.is(Type::kGenerator);
  return std::nullopt;
}

struct Comparison {
  std::string_view name;
  std::string_view operation;
};

constexpr auto kComparisons = std::to_array<Comparison>({
    {"eq", "=="},
    {"equalto", "=="},
    {"ne", "!="},
    {"lt", "<"},
    {"lessthan", "<"},
    {"le", "<="},
    {"gt", ">"},
    {"greaterthan", ">"},
    {"ge", ">="},
    {"in", "in"},
});

bool leaves_remainder(const Value& value, const Value& divisor, int remainder) {
  return equal(calculate("%", value, divisor), Value::integer(remainder));
}

}  // namespace

bool apply_test(const Call& call) {
  if (const std::optional<bool> result = test_kind(call.name, call.subject)) {
    call.bind({});
    return *result;
  }
  for (const auto& [name, operation] : kComparisons) {
    if (call.name == name || call.name == operation) {
      return compare(operation, call.subject, call.bind({"other"})[0], call.session.budget);
    }
  }
  if (call.name == "divisibleby") return leaves_remainder(call.subject, call.bind({"num"})[0], 0);
  if (call.name == "even") return leaves_remainder(call.subject, Value::integer(2), 0);
  if (call.name == "odd") return leaves_remainder(call.subject, Value::integer(2), 1);
  throw_input_error("the test '{}' is not supported.", call.name);
}

}  // namespace octavo::jinja
