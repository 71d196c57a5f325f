#pragma once

#include <optional>
#include <span>
#include <string_view>
#include <utility>
#include <vector>

#include "text/jinja/value.h"

namespace octavo::jinja {

struct Arguments {
  Items positional;
  std::vector<std::pair<std::string_view, Value>> named;
};

// One value for each parameter of `callee`, or nothing where the call gave none. Throws an
// InputError for an argument that fits no parameter.
std::vector<std::optional<Value>> bind_arguments(std::string_view callee,
                                                 const Arguments& arguments,
                                                 std::span<const std::string_view> parameters);

}  // namespace octavo::jinja
