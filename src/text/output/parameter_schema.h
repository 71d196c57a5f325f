// XML calls have no quotes, so a tool's schema says what each value's text stands for.
#pragma once

#include <string>
#include <string_view>

#include "base/json.h"

namespace octavo {

// The member of an object, or null.
const Json* find_member(const Json& value, std::string_view key);

// Follows `$ref` while a schema has nothing else that constrains a value.
const Json& follow_references(const Json& schema, const Json& root);

// The schema of one argument, or null if `parameters` says nothing of it.
const Json* find_parameter(const Json& parameters, std::string_view key);

// Whether the keyword leaves the set of valid values alone.
bool is_annotation(std::string_view keyword);

// How a forced call writes a value. Bare text cannot be held to a string's other keywords, so such
// a string is written as JSON, in quotes.
enum class ValueSpelling { kAnyText, kListedText, kJson };
ValueSpelling forced_spelling(const Json* schema, const Json& root);

// What stands between the quotes of a JSON string.
std::string escape_json(std::string_view text);

// The JSON text of a value that the model wrote freely: a string, unless the text is a value of
// another type that the schema allows.
std::string typed_value(std::string_view text, const Json* schema, const Json& root);

}  // namespace octavo
