// The `$ref` of a JSON Schema: a JSON Pointer, spelled as the fragment of a URL.
#pragma once

#include <functional>
#include <string_view>

#include "base/json.h"

namespace octavo {

// Whether it points into its own document, as "#" and "#/$defs/name" do.
bool is_local_reference(std::string_view reference);

// Null if it is not local or finds nothing. `on_search` gets each value before that is searched, so
// that a caller can count the work.
const Json* find_referenced(const Json& document, std::string_view reference,
                            const std::function<void(const Json&)>& on_search = {});

}  // namespace octavo
