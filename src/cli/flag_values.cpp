#include "cli/flag_values.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <nlohmann/json.hpp>
#include <utility>

#include "base/strings.h"

namespace octavo {
namespace {

// NaN if the text is not a number.
double parse_decimal(std::string_view text) {
  return parse_number<double>(join_digits(text)).value_or(NAN);
}

}  // namespace

void refuse_value(std::string_view text, std::string_view wanted) {
  throw UsageError(fmt::format("takes {}, not '{}'", wanted, text));
}

std::vector<std::string> split_at(char separator, std::string_view text) {
  std::vector<std::string> parts(1);
  for (const char c : text) {
    if (c == separator) {
      parts.emplace_back();
    } else {
      parts.back() += c;
    }
  }
  return parts;
}

bool fits_a_header(std::string_view text) {
  return std::ranges::all_of(text, [](char c) { return c >= ' ' && c <= '~'; });
}

std::string any_text(const std::string& text) { return text; }

std::string parse_text(const std::string& text) {
  if (text.empty()) throw UsageError("must not be empty");
  return text;
}

bool parse_switch(std::string_view text) {
  return choose<bool>(text, {{"true", true}, {"false", false}, {"1", true}, {"0", false}});
}

std::string join_digits(std::string_view text) {
  const auto is_digit = [&](size_t at) {
    return at < text.size() && text[at] >= '0' && text[at] <= '9';
  };
  std::string joined;
  for (size_t at = 0; at < text.size(); ++at) {
    if (text[at] != '_' || at == 0 || !is_digit(at - 1) || !is_digit(at + 1)) joined += text[at];
  }
  return joined;
}

int64_t parse_in_range(std::string_view text, int64_t lowest, int64_t highest) {
  const std::optional<int64_t> number = parse_number<int64_t>(join_digits(text));
  if (!number || *number < lowest || *number > highest) {
    refuse_value(text, fmt::format("a whole number from {} to {}", lowest, highest));
  }
  return *number;
}

int parse_count(std::string_view text) {
  return static_cast<int>(parse_in_range(text, 1, INT32_MAX));
}

double parse_number(std::string_view text, double lowest, double highest) {
  const double number = parse_decimal(text);
  if (!(number >= lowest && number <= highest)) {
    refuse_value(text, fmt::format("a number from {} to {}", lowest, highest));
  }
  return number;
}

double parse_share(std::string_view text) {
  const double number = parse_decimal(text);
  if (!(number > 0 && number <= 1)) refuse_value(text, "a number above 0 and up to 1");
  return number;
}

std::chrono::milliseconds parse_seconds(std::string_view text, double lowest) {
  constexpr double kDay = 86'400;
  return std::chrono::ceil<std::chrono::milliseconds>(
      std::chrono::duration<double>(parse_number(text, lowest, kDay)));
}

JsonObject parse_json_object(const std::string& text) {
  Json json = parse_json(text, "its value");
  if (!json.is_object()) refuse_value(text, "a JSON object");
  return JsonObject(std::move(json));
}

std::vector<std::string> parse_json_strings(const std::string& text) {
  const Json json = text.starts_with('[') ? parse_json(text, "its value") : Json();
  if (!json.is_array() || !std::all_of(json.begin(), json.end(), std::mem_fn(&Json::is_string))) {
    refuse_value(text, R"(a JSON list of strings, such as '["*"]')");
  }
  return json.get<std::vector<std::string>>();
}

int64_t parse_size(std::string_view text, int64_t highest) {
  constexpr std::string_view kSuffixes = "kKmMgGtT";
  const size_t suffix = text.empty() ? std::string_view::npos : kSuffixes.find(text.back());
  auto size = static_cast<double>(parse_number<int64_t>(join_digits(text)).value_or(0));
  if (suffix != std::string_view::npos) {
    const size_t power = suffix / 2 + 1;
    const double unit = std::pow(suffix % 2 == 0 ? 1000 : 1024, power);
    size = std::round(parse_decimal(text.substr(0, text.size() - 1)) * unit);
  }
  if (!(size >= 1 && size <= static_cast<double>(highest))) {
    refuse_value(text, fmt::format("a number from 1 to {}, such as 4096, 32k or 32K", highest));
  }
  return static_cast<int64_t>(size);
}

std::optional<int> parse_max_model_len(std::string_view text) {
  if (text == "auto" || text == "-1") return std::nullopt;
  return static_cast<int>(parse_size(text, INT32_MAX));
}

std::optional<DType> parse_dtype(std::string_view text) {
  return choose<std::optional<DType>>(text, {{"auto", std::nullopt},
                                             {"float32", DType::kFloat32},
                                             {"float", DType::kFloat32},
                                             {"float16", DType::kFloat16},
                                             {"half", DType::kFloat16},
                                             {"bfloat16", DType::kBFloat16}});
}

std::optional<DType> parse_kv_cache_dtype(std::string_view text) {
  return choose<std::optional<DType>>(text, {{"auto", std::nullopt},
                                             {"float16", DType::kFloat16},
                                             {"fp8", DType::kFloat8},
                                             {"fp8_e4m3", DType::kFloat8},
                                             {"int8", DType::kInt8}});
}

std::string parse_quantization(std::string_view text) {
  if (text == "auto" || text == "None") return "";
  for (const char* name :
       {"int8", "int4-experts", "quark", "fp8", "compressed-tensors", "modelopt", "awq", "gptq"}) {
    // vLLM's flag also names its kernels.
    if (text == name || (text.ends_with("q_marlin") && text == std::string(name) + "_marlin"))
      return name;
  }
  refuse_value(
      text, "one of auto, int8, int4-experts, quark, fp8, compressed-tensors, modelopt, awq, gptq");
}

bool parse_numerics(std::string_view text) {
  return choose<bool>(text, {{"octavo", false}, {"checkpoint", true}});
}

LoadFormat parse_load_format(std::string_view text) {
  // vLLM's other ways to the same weights.
  for (const char* name : {"hf", "mistral", "fastsafetensors", "runai_streamer"}) {
    if (text == name) return LoadFormat::kSafetensors;
  }
  return choose<LoadFormat>(text, {{"auto", LoadFormat::kSafetensors},
                                   {"safetensors", LoadFormat::kSafetensors},
                                   {"dummy", LoadFormat::kDummy}});
}

}  // namespace octavo
