#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

namespace octavo {

struct PictureSize {
  int width = 0;
  int height = 0;

  int64_t pixels() const { return int64_t{width} * height; }
  bool operator==(const PictureSize&) const = default;
};

struct Picture {
  static constexpr int kChannels = 3;

  PictureSize size;
  // Red, green and blue of each pixel, row after row.
  std::vector<uint8_t> levels;

  size_t index_of(int x, int y) const {
    return (static_cast<size_t>(y) * size.width + x) * kChannels;
  }
};

// Bicubic, with antialiasing, as Transformers' image processors resize.
Picture resized(Picture picture, PictureSize size);

}  // namespace octavo
