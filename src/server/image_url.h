#pragma once

#include <span>
#include <string>

namespace octavo {

// The bytes of a data URL, or of a file on one of `allowed_hosts`, which are in lower case. Throws
// an InputError whose message goes on from the image's name.
std::string read_image_url(const std::string& url, std::span<const std::string> allowed_hosts);

}  // namespace octavo
