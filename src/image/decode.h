#pragma once

#include <cstddef>
#include <cstdint>
#include <string_view>

#include "base/picture.h"

namespace octavo {

inline constexpr size_t kMaxImageFileBytes = size_t{32} << 20;
inline constexpr int64_t kMaxImagePixels = int64_t{1} << 26;

// A PNG, JPEG or WebP file, upright as its EXIF says, and with what is transparent on white. Throws
// an InputError whose message goes on from the image's name.
Picture decode_image(std::string_view file);

}  // namespace octavo
