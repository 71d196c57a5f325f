#include "text/jinja/arguments.h"

#include <algorithm>

#include "base/error.h"

namespace octavo::jinja {

std::vector<std::optional<Value>> bind_arguments(std::string_view callee,
                                                 const Arguments& arguments,
                                                 std::span<const std::string_view> parameters) {
  if (arguments.positional.size() > parameters.size()) {
    throw_input_error("'{}' takes at most {} arguments, but got {}.", callee, parameters.size(),
                      arguments.positional.size());
  }
  std::vector<std::optional<Value>> values(parameters.size());
  std::ranges::copy(arguments.positional, values.begin());
  for (const auto& [name, value] : arguments.named) {
    const size_t index = std::ranges::find(parameters, name) - parameters.begin();
    if (index == parameters.size() || values[index]) {
      throw_input_error("'{}' got the unexpected argument '{}'.", callee, name);
    }
    values[index] = value;
  }
  return values;
}

}  // namespace octavo::jinja
