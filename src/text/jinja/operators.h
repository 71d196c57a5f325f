// Python's operators. Each throws an InputError where Python would raise.
#pragma once

#include <string_view>

#include "text/jinja/limits.h"
#include "text/jinja/value.h"

namespace octavo::jinja {

bool equal(const Value& a, const Value& b);
bool less(const Value& a, const Value& b);

// One of == != < <= > >= in, or "not in".
bool compare(std::string_view operation, const Value& a, const Value& b, Budget& budget);

// One of + - * / // % ** ~.
Value calculate(std::string_view operation, const Value& a, const Value& b);

// Null if the key is not there.
const Value* find_entry(const Entries& entries, const Value& key);
void set_entry(Entries& entries, const Value& key, const Value& value, Budget& budget);

}  // namespace octavo::jinja
