// Python's string operations, on valid UTF-8.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace octavo::jinja {

// Without `characters`, these strip white space.
using StripSet = std::optional<std::string_view>;
std::string_view lstrip(std::string_view text, StripSet characters = {});
std::string_view rstrip(std::string_view text, StripSet characters = {});
std::string_view strip(std::string_view text, StripSet characters = {});

// In linear time, unlike std::string_view::find.
size_t find_text(std::string_view text, std::string_view wanted);

// A negative `max_splits` or `count` means no limit. Without a separator, runs of white space
// split.
std::vector<std::string_view> split(std::string_view text,
                                    std::optional<std::string_view> separator, int64_t max_splits);
std::vector<std::string_view> split_lines(std::string_view text);
std::string replace(std::string_view text, std::string_view from, std::string_view to,
                    int64_t count = -1);

std::string to_upper(std::string_view text);
std::string to_lower(std::string_view text);
std::string capitalize(std::string_view text);

std::string escape_html(std::string_view text);

}  // namespace octavo::jinja
