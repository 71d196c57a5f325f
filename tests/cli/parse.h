#pragma once

#include <iterator>
#include <sstream>
#include <string>

#include "cli/command_line.h"
#include "cli/flag_values.h"

namespace octavo {

inline Command parse(const std::string& line) {
  std::istringstream words(line);
  return parse_command_line({std::istream_iterator<std::string>(words), {}});
}

inline std::string usage_error_of(const std::string& line) {
  try {
    parse(line);
  } catch (const UsageError& error) {
    return error.what();
  }
  return "(nothing was thrown)";
}

}  // namespace octavo
