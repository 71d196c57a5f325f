#pragma once

#include <string>

#include "base/json.h"
#include "text/grammar/spec_parts.h"
#include "text/output/output_format.h"

namespace octavo {

// The grammars of one request's calls, from the tool's name to the end of its arguments, in the
// formats whose arguments are no JSON object. Throws an InputError for a name or a schema that the
// format cannot follow.
class CallWriter {
 public:
  explicit CallWriter(ToolFormat format) : format_(format) {}

  GrammarSpec held_call(const std::string& name, const Json& parameters);
  // With any parameters.
  GrammarSpec free_call(const std::string& name) const;

 private:
  GrammarSpec opening(const std::string& name) const;
  GrammarSpec xml_parameter(const std::string& key, const Json* schema, const Json& root);
  GrammarSpec keyword_parameter(const std::string& key, const Json* schema, const Json& root);
  GrammarSpec json_value(const Json& schema, const Json& root);

  ToolFormat format_;
  size_t schema_bytes_ = 0;
};

// The name itself. Throws an InputError if a format with bare names could not read it back.
std::string bare_name(const std::string& name);

}  // namespace octavo
