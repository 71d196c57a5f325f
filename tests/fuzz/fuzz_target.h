// Each fuzzer defines `fuzz`. An InputError from it is a proper refusal; any other exception, a
// failed check or a sanitizer's report is a finding.
#pragma once

#include <cstdint>
#include <string_view>

#include "base/error.h"

namespace octavo {

void fuzz(std::string_view input);

// Removes the input up to its first NUL, and returns that part.
inline std::string_view take_part(std::string_view& input) {
  const std::string_view part = input.substr(0, input.find('\0'));
  input.remove_prefix(part.size() < input.size() ? part.size() + 1 : part.size());
  return part;
}

}  // namespace octavo

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  try {
    octavo::fuzz({reinterpret_cast<const char*>(data), size});
  } catch (const octavo::InputError& error) {
    OCTAVO_CHECK(*error.what() != '\0');
  }
  return 0;
}
