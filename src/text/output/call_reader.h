// Reads the body of one tool call, a byte at a time.
#pragma once

#include <memory>

#include "text/output/tool_set.h"

namespace octavo {

class CallReader {
 public:
  enum class Progress { kOpen, kWhole, kNotACall };

  virtual ~CallReader() = default;

  // Only while the progress is kOpen.
  virtual Progress read(char byte) = 0;
  // The start of the arguments, as far as it is settled, and never all of them. If it is not empty,
  // the call has its name. A key that is written twice may still change it.
  virtual std::string_view arguments_so_far() = 0;
  // Once it is kWhole.
  const ToolCall& call() const { return call_; }

 protected:
  ToolCall call_;
};

// {"name": "f", "arguments": {...}}, or the same with "parameters".
std::unique_ptr<CallReader> make_json_call_reader();
// <function=f><parameter=key>value</parameter></function>
std::unique_ptr<CallReader> make_xml_call_reader(ToolSet tools);
// For a format with bare names, from after its opening tag to the end of the arguments.
std::unique_ptr<CallReader> make_named_call_reader(ToolFormat format);

}  // namespace octavo
