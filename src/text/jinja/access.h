// Looking inside values. What is not there is undefined; looking inside that is an error.
#pragma once

#include <string_view>

#include "text/jinja/value.h"

namespace octavo::jinja {

// `object.name` prefers a method to an entry, and `object[key]` an entry to a method.
// `name` must outlive the result.
Value get_attribute(const Value& object, std::string_view name);
Value get_item(const Value& object, const Value& key);

// A bound that was left out is none.
Value get_slice(const Value& object, const Value& start, const Value& stop, const Value& step);

// What a `for` visits: a string's characters, a dict's keys, nothing for an undefined value.
Items iterate(const Value& value);

// A dict's entries as tuples.
Items pairs_of(const Value& dict);

}  // namespace octavo::jinja
