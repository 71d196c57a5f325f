#include <nlohmann/json.hpp>
#include <utility>

#include "base/error.h"
#include "base/failure.h"
#include "text/output/call_reader.h"
#include "text/output/parameter_schema.h"

namespace octavo {
namespace {

// Finds where the object ends, and gives up early on what cannot be JSON so that prose is not held
// back. The library then checks the object.
class JsonCallReader final : public CallReader {
 public:
  Progress read(char byte) override {
    text_ += byte;
    if (in_string_) return read_in_string(byte);
    if (is_blank(byte)) return Progress::kOpen;
    if (depth_ == 0 && byte != '{') return Progress::kNotACall;
    if (byte == '"') {
      in_string_ = true;
      if (depth_ == 1) key_start_ = text_.size() - 1;
      return Progress::kOpen;
    }
    if (depth_ == 1 && key_start_ == 0) return Progress::kNotACall;
    if (byte == '{' || byte == '[') {
      if (++depth_ == 2) value_start_ = text_.size() - 1;
      if (depth_ == 2 && byte == '{') note_first_object();
    } else if (byte == '}' || byte == ']') {
      if (--depth_ == 0) return take_call() ? Progress::kWhole : Progress::kNotACall;
      if (depth_ == 1 && byte == '}') note_object_value();
    } else if (kScalarBytes.find(byte) == std::string_view::npos) {
      return Progress::kNotACall;
    }
    return Progress::kOpen;
  }

  std::string_view arguments_so_far() override {
    if (call_.name.empty()) return {};
    if (call_.arguments.empty()) return std::string_view(text_).substr(value_start_);
    return std::string_view(call_.arguments).substr(0, call_.arguments.size() - 1);
  }

 private:
  static constexpr std::string_view kScalarBytes = ":,0123456789+-.Eaeflnrstu";

  Progress read_in_string(char byte) {
    if (static_cast<unsigned char>(byte) < ' ') return Progress::kNotACall;
    in_string_ = escaped_ || byte != '"';
    escaped_ = !escaped_ && byte == '\\';
    return Progress::kOpen;
  }

  bool is_in_arguments() const {
    const std::string_view member = std::string_view(text_).substr(key_start_);
    return member.starts_with(R"("arguments")") || member.starts_with(R"("parameters")");
  }

  // If the name comes before the arguments, it is known from here on.
  void note_first_object() {
    if (std::exchange(has_object_, true) || !is_in_arguments()) return;
    failure_of([&] {
      const Json start = parse_json(text_ + "}}", "call");
      const Json* name = find_member(start, "name");
      if (name != nullptr && name->is_string()) call_.name = *name;
    });
  }

  // The arguments keep the model's own text: printing them again could round a number.
  void note_object_value() {
    if (is_in_arguments()) call_.arguments = text_.substr(value_start_);
  }

  bool take_call() {
    try {
      const Json object = parse_json(text_, "call");
      const Json* name = find_member(object, "name");
      if (name == nullptr || !name->is_string()) return false;
      call_.name = *name;
      return !call_.name.empty() && (!call_.arguments.empty() || take_other_arguments(object));
    } catch (const InputError&) {
      return false;
    }
  }

  // Models also leave the arguments out, or put their JSON in a string.
  bool take_other_arguments(const Json& object) {
    const Json* given = find_member(object, "arguments");
    if (given == nullptr) given = find_member(object, "parameters");
    if (given == nullptr || given->is_null()) {
      call_.arguments = "{}";
      return given != nullptr || object.size() == 1;
    }
    if (!given->is_string()) return false;
    const Json arguments = parse_json(given->get_ref<const std::string&>(), "arguments");
    call_.arguments = dump_json(arguments);
    return arguments.is_object();
  }

  std::string text_;
  int depth_ = 0;
  bool in_string_ = false;
  bool escaped_ = false;
  bool has_object_ = false;
  // Where the outer object's last string and last nested value began.
  size_t key_start_ = 0;
  size_t value_start_ = 0;
};

}  // namespace

std::unique_ptr<CallReader> make_json_call_reader() { return std::make_unique<JsonCallReader>(); }

}  // namespace octavo
