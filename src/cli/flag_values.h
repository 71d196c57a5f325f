// Reads the values of flags. Each function throws a UsageError that says what it takes.
#pragma once

#include <cstdint>
#include <optional>
#include <stdexcept>
#include <string>
#include <string_view>

#include "base/number_formats.h"
#include "engine/engine_options.h"

namespace octavo {

// The command line itself is wrong.
class UsageError : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

int64_t parse_in_range(std::string_view text, int64_t lowest, int64_t highest);
int parse_count(std::string_view text);
float parse_temperature(std::string_view text);

// As in vLLM: 32k is 32,000, 32K is 32,768 and 1.5g is 1,500,000,000.
int64_t parse_size(std::string_view text, int64_t highest);

// These give nothing for `auto`.
std::optional<int> parse_max_model_len(std::string_view text);
std::optional<DType> parse_dtype(std::string_view text);
std::optional<DType> parse_kv_cache_dtype(std::string_view text);

std::string parse_quantization(std::string_view text);
LoadFormat parse_load_format(std::string_view text);

}  // namespace octavo
