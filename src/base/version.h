#pragma once

#include <string_view>

namespace octavo {

// The build defines it, from the project's version.
inline constexpr std::string_view kVersion = OCTAVO_VERSION;

}  // namespace octavo
