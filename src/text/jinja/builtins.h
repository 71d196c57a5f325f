// The filters, tests, methods and functions that a template can call. Each throws an InputError
// for a name that it does not know.
#pragma once

#include <deque>
#include <initializer_list>
#include <optional>
#include <string>
#include <string_view>
#include <unordered_set>

#include "text/jinja/arguments.h"
#include "text/jinja/limits.h"
#include "text/jinja/value.h"

namespace octavo::jinja {

// What one rendering owns.
struct Session {
  Budget budget;
  int depth = 0;
  std::deque<Variables> namespaces;
  // The keys of namespaces that were made from dicts.
  std::unordered_set<std::string> names;
};

// One use of a built-in.
struct Call {
  std::string_view name;
  // What stands before the `|`, the `is` or the dot.
  const Value& subject;
  const Arguments& arguments;
  Session& session;

  // One value for each parameter; none where the call gave nothing.
  Items bind(std::initializer_list<std::string_view> parameters) const;
};

Value apply_filter(const Call& call);
bool apply_test(const Call& call);

// Undefined if `object` has no such method.
Value find_method(const Value& object, std::string_view name);
Value call_method(const Call& call);

// Undefined if there is no such global function.
Value find_function(std::string_view name);
Value call_function(const Call& call);

// The built-ins of one kind are a table of these.
struct Builtin {
  std::string_view name;
  Value (*run)(const Call&);
};

// Null if the table has no such name.
const Builtin* find_builtin(std::span<const Builtin> table, std::string_view name);

// Nothing for none.
std::optional<std::string_view> optional_text(const Value& value);

// The filters over lists and dicts, which apply_filter also knows.
std::span<const Builtin> collection_filters();

}  // namespace octavo::jinja
