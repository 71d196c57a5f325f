// Reads the values of flags. Each function throws a UsageError that says what it takes.
#pragma once

#include <chrono>
#include <cstdint>
#include <initializer_list>
#include <optional>
#include <stdexcept>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "base/json_object.h"
#include "base/number_formats.h"
#include "loader/engine_options.h"

namespace octavo {

// The command line itself is wrong.
class UsageError : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

inline constexpr int64_t kMaxCacheBytes = int64_t{1} << 50;

[[noreturn]] void refuse_value(std::string_view text, std::string_view wanted);

template <class Value, class Choices = std::initializer_list<std::pair<std::string_view, Value>>>
Value choose(std::string_view text, const Choices& choices) {
  std::string names;
  for (const auto& [name, value] : choices) {
    if (name == text) return value;
    names.append(names.empty() ? "one of " : ", ").append(name);
  }
  refuse_value(text, names);
}

std::vector<std::string> split_at(char separator, std::string_view text);
// Whether it is all printable ASCII.
bool fits_a_header(std::string_view text);

std::string any_text(const std::string& text);
// Any but the empty one.
std::string parse_text(const std::string& text);
bool parse_switch(std::string_view text);

// "1_024" becomes "1024", as in Python and YAML. Other underscores stay.
std::string join_digits(std::string_view text);

int64_t parse_in_range(std::string_view text, int64_t lowest, int64_t highest);
int parse_count(std::string_view text);
double parse_number(std::string_view text, double lowest, double highest);
// Above 0 and at most 1.
double parse_share(std::string_view text);
std::chrono::milliseconds parse_seconds(std::string_view text, double lowest);

JsonObject parse_json_object(const std::string& text);
std::vector<std::string> parse_json_strings(const std::string& text);

// As in vLLM: 32k is 32,000, 32K is 32,768 and 1.5g is 1,500,000,000.
int64_t parse_size(std::string_view text, int64_t highest);

// These give nothing for `auto`.
std::optional<int> parse_max_model_len(std::string_view text);
std::optional<DType> parse_dtype(std::string_view text);
std::optional<DType> parse_kv_cache_dtype(std::string_view text);

std::string parse_quantization(std::string_view text);
// Whether they are the checkpoint's.
bool parse_numerics(std::string_view text);
LoadFormat parse_load_format(std::string_view text);

}  // namespace octavo
