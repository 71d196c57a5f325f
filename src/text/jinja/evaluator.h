#pragma once

#include <string>

#include "text/jinja/syntax.h"
#include "text/jinja/value.h"

namespace octavo::jinja {

// Throws an InputError that starts "line N: ".
std::string render_template(const Block& block, Variables variables);

}  // namespace octavo::jinja
