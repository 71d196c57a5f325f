// Qwen3.5's vision tower, and the image processor that goes with it.
#pragma once

#include <array>

#include "base/json_object.h"
#include "base/picture.h"
#include "base/token_id.h"
#include "model/encoders/parts.h"

namespace octavo {

class ModelSource;

// Throws an InputError where it says so.
struct VisionConfig {
  // From config.json and the processor's file. `overrides` is --mm-processor-kwargs.
  VisionConfig(ModelSource& source, int text_width, const JsonObject& overrides);

  // The side of the square of pixels that becomes one token.
  int token_side() const { return patch_side * merged_side; }
  // What a picture is resized to. The error's message goes on from the image's name.
  PictureSize fitted(PictureSize size) const;

  EncoderShape shape;
  TokenId image_token = 0;
  int out_width = 0;
  int patch_side = 0;
  // In patches.
  int merged_side = 0;
  // A still image is repeated for each.
  int frames = 0;
  // Of the square table of learned positions.
  int table_side = 0;
  double rope_theta = 0;

  int least_pixels = 0;
  int most_pixels = 0;
  // A level becomes (level - offset) / divisor.
  std::array<float, Picture::kChannels> offsets{};
  std::array<float, Picture::kChannels> divisors{};
};

struct VisionTower {
  // Throws an InputError.
  VisionTower(const VisionConfig& vision, WeightReader& reader);

  // A row of `out_width` for each token of a fitted picture, row after row. `encoder` has `spec`.
  std::vector<float> see(const Picture& picture, Encoder& encoder) const;

  VisionConfig config;
  EncoderSpec spec;
  QuantizedTensor positions;
};

}  // namespace octavo
