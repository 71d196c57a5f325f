#include "text/jinja/builtins.h"

#include <algorithm>

namespace octavo::jinja {

Items Call::bind(std::initializer_list<std::string_view> parameters) const {
  Items values;
  for (const std::optional<Value>& value : bind_arguments(name, arguments, parameters)) {
    values.push_back(value.value_or(Value::none()));
  }
  return values;
}

const Builtin* find_builtin(std::span<const Builtin> table, std::string_view name) {
  const auto found = std::ranges::find(table, name, &Builtin::name);
  return found == table.end() ? nullptr : &*found;
}

std::optional<std::string_view> optional_text(const Value& value) {
  if (value.is(Type::kNone)) return std::nullopt;
  return value.as_string();
}

}  // namespace octavo::jinja
