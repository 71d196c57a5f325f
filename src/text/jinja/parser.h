#pragma once

#include <string_view>

#include "text/jinja/syntax.h"

namespace octavo::jinja {

// Throws an InputError, which starts "line N: " unless it is about the whole template.
Block parse_template(std::string_view source);

}  // namespace octavo::jinja
