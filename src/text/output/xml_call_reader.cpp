#include <algorithm>
#include <nlohmann/json.hpp>
#include <utility>
#include <vector>

#include "base/error.h"
#include "text/output/call_reader.h"
#include "text/output/parameter_schema.h"

namespace octavo {
namespace {

constexpr std::string_view kFunctionOpen = "<function=";
constexpr std::string_view kFunctionClose = "</function>";
constexpr std::string_view kParameterOpen = "<parameter=";
constexpr std::string_view kParameterClose = "</parameter>";
// A forced value may be a JSON string that spells the tag, but never at the start of a line.
constexpr std::string_view kForcedParameterClose = "\n</parameter>";

class XmlCallReader final : public CallReader {
 public:
  explicit XmlCallReader(ToolSet tools) : tools_(std::move(tools)) {}

  Progress read(char byte) override {
    if (!key_ && text_.empty() && is_blank(byte)) return Progress::kOpen;
    text_ += byte;
    return key_ ? read_value() : read_tag();
  }

  std::string_view arguments_so_far() override {
    if (!key_ || !is_text_) return so_far_;
    const std::string_view value = text_;
    size_t end = value.size() - std::min(value.size(), kForcedParameterClose.size());
    while (!kForcedParameterClose.starts_with(value.substr(end)) &&
           !kParameterClose.starts_with(value.substr(end)))
      ++end;
    const size_t first = std::max<size_t>(escaped_bytes_, value.starts_with('\n') ? 1 : 0);
    if (end <= first) return so_far_;
    so_far_ += escape_json(value.substr(first, end - first));
    escaped_bytes_ = end;
    return so_far_;
  }

 private:
  void open_value() {
    const Json* parameters = find_parameters(tools_, call_.name);
    const Json* schema = parameters != nullptr ? find_parameter(*parameters, *key_) : nullptr;
    const Json* type = schema != nullptr ? find_member(*schema, "type") : nullptr;
    is_text_ = type != nullptr && *type == "string" &&
               forced_spelling(schema, *parameters) == ValueSpelling::kAnyText;
    so_far_.append(so_far_.empty() ? "{" : ", ").append(dump_json(*key_)).append(": ");
    value_start_ = so_far_.size();
    escaped_bytes_ = 0;
    if (is_text_) so_far_ += '"';
  }

  Progress read_tag() {
    const bool in_function = !call_.name.empty();
    if (in_function && text_ == kFunctionClose) return close_function();
    if (in_function && kFunctionClose.starts_with(text_)) return Progress::kOpen;
    const std::string_view open = in_function ? kParameterOpen : kFunctionOpen;
    if (open.starts_with(text_)) return Progress::kOpen;
    if (!text_.starts_with(open) || text_.back() == '\n') return Progress::kNotACall;
    if (text_.back() != '>') return Progress::kOpen;
    std::string name = text_.substr(open.size(), text_.size() - open.size() - 1);
    text_.clear();
    if (name.empty()) return Progress::kNotACall;
    (in_function ? key_.emplace() : call_.name) = std::move(name);
    if (in_function) open_value();
    return Progress::kOpen;
  }

  Progress read_value() {
    const std::string_view close =
        tools_.holds(call_.name) ? kForcedParameterClose : kParameterClose;
    // The newline after the opening tag is not the one before the closing tag.
    if (!text_.ends_with(close) || (tools_.holds(call_.name) && text_ == close))
      return Progress::kOpen;
    std::string_view value = std::string_view(text_).substr(0, text_.size() - close.size());
    if (value.starts_with('\n')) value.remove_prefix(1);
    if (!tools_.holds(call_.name) && value.ends_with('\n')) value.remove_suffix(1);
    std::erase_if(arguments_, [&](const auto& earlier) { return earlier.first == *key_; });
    arguments_.emplace_back(*key_, to_json_text(value));
    so_far_.replace(value_start_, std::string::npos, arguments_.back().second);
    key_.reset();
    text_.clear();
    return Progress::kOpen;
  }

  std::string to_json_text(std::string_view value) const {
    const Json* parameters = find_parameters(tools_, call_.name);
    if (parameters == nullptr) return dump_json(value);
    const Json* schema = find_parameter(*parameters, *key_);
    if (!tools_.holds(call_.name)) return typed_value(value, schema, *parameters);
    const bool is_json = forced_spelling(schema, *parameters) == ValueSpelling::kJson;
    return is_json ? std::string(value) : dump_json(value);
  }

  Progress close_function() {
    call_.arguments = "{";
    for (const auto& [key, value] : arguments_) {
      if (call_.arguments.size() > 1) call_.arguments += ", ";
      call_.arguments.append(dump_json(key)).append(": ").append(value);
    }
    call_.arguments += '}';
    try {
      parse_json(call_.arguments, "arguments");
      return Progress::kWhole;
    } catch (const InputError&) {
      return Progress::kNotACall;
    }
  }

  ToolSet tools_;
  // The tag or value so far.
  std::string text_;
  // Set within a value.
  std::optional<std::string> key_;
  std::vector<std::pair<std::string, std::string>> arguments_;
  // A value that can only be a string is added to these while it is written.
  std::string so_far_;
  size_t value_start_ = 0;
  bool is_text_ = false;
  size_t escaped_bytes_ = 0;
};

}  // namespace

std::unique_ptr<CallReader> make_xml_call_reader(ToolSet tools) {
  return std::make_unique<XmlCallReader>(std::move(tools));
}

}  // namespace octavo
