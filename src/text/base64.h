#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace octavo {

std::string to_base64(std::string_view bytes);
// It may have line breaks. Nothing if it is not Base64.
std::optional<std::string> from_base64(std::string_view text);

}  // namespace octavo
