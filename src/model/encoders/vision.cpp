#include "model/encoders/vision.h"

#include <algorithm>
#include <cmath>

namespace octavo {
namespace {

// In patches.
struct Place {
  int x;
  int y;
};

// Those of one token follow one another.
std::vector<Place> places_in(PictureSize grid, int merged_side) {
  std::vector<Place> places;
  for (int top = 0; top < grid.height; top += merged_side) {
    for (int left = 0; left < grid.width; left += merged_side) {
      for (int inner = 0; inner < merged_side * merged_side; ++inner)
        places.push_back({left + inner % merged_side, top + inner / merged_side});
    }
  }
  return places;
}

void append_patch(const VisionConfig& config, const Picture& picture, Place place,
                  std::vector<float>& patches) {
  const int side = config.patch_side;
  for (int plane = 0; plane < Picture::kChannels * config.frames; ++plane) {
    const int channel = plane / config.frames;
    for (int inner = 0; inner < side * side; ++inner) {
      const size_t at =
          picture.index_of(place.x * side + inner % side, place.y * side + inner / side);
      patches.push_back(
          (static_cast<float>(picture.levels[at + channel]) - config.offsets[channel]) /
          config.divisors[channel]);
    }
  }
}

// The table is stretched over the image, corner on corner.
void add_position(const VisionTower& tower, PictureSize grid, Place place, std::span<float> row) {
  const int last = tower.config.table_side - 1;
  const auto stretched = [&](int index, int size) {
    return static_cast<float>(index * last) / static_cast<float>(std::max(size - 1, 1));
  };
  const float x = stretched(place.x, grid.width);
  const float y = stretched(place.y, grid.height);
  std::vector<float> corner(row.size());
  for (const float down : {std::floor(y), std::floor(y) + 1}) {
    for (const float across : {std::floor(x), std::floor(x) + 1}) {
      const int index = std::min(static_cast<int>(down), last) * (last + 1) +
                        std::min(static_cast<int>(across), last);
      tower.positions.read_row(index, corner);
      const float weight = (1 - std::abs(y - down)) * (1 - std::abs(x - across));
      for (size_t i = 0; i < row.size(); ++i) row[i] += weight * corner[i];
    }
  }
}

// Half of a head's pairs turn with the height, and half with the width.
void append_angles(const VisionConfig& config, Place place, std::vector<float>& angles) {
  const int pairs = config.shape.width / config.shape.heads / 2;
  const size_t first = angles.size();
  angles.resize(first + size_t{2} * pairs);
  for (int pair = 0; pair < pairs; ++pair) {
    const auto [axis, index] = std::div(pair, pairs / 2);
    const auto frequency = static_cast<float>(std::pow(config.rope_theta, -2.0 * index / pairs));
    const float angle = static_cast<float>(axis == 0 ? place.y : place.x) * frequency;
    angles[first + pair] = std::cos(angle);
    angles[first + pairs + pair] = std::sin(angle);
  }
}

}  // namespace

VisionTower::VisionTower(const VisionConfig& vision, WeightReader& reader) : config(vision) {
  const EncoderShape& shape = config.shape;
  const int width = shape.width;
  std::string stem = "model.visual.";
  // Some versions of Transformers save it inside the language model, and early ones beside it.
  for (const char* other : {"model.language_model.visual.", "visual."}) {
    if (reader.contains(std::string(other) + "pos_embed.weight")) stem = other;
  }
  const auto read = [&](const std::string& module, int rows, int columns) {
    return read_biased(reader, {MatrixName::of_floats(stem + module)}, rows, columns);
  };
  positions = reader.matrix(MatrixName::of_floats(stem + "pos_embed"),
                            config.table_side * config.table_side, width);
  MatrixName filters = MatrixName::of_floats(stem + "patch_embed.proj");
  const int side = config.patch_side;
  for (const int size : {width, Picture::kChannels, config.frames, side, side})
    filters.stored_shape.push_back(size);
  const int merged = width * config.merged_side * config.merged_side;
  spec = {.width = width,
          .heads = shape.heads,
          .norms_first = true,
          .patch_projection = read_biased(reader, {filters}, width,
                                          Picture::kChannels * config.frames * side * side)};
  for (int layer = 0; layer < shape.layers; ++layer) {
    const std::string name = fmt::format("blocks.{}.", layer);
    spec.blocks.push_back({read_layer_norm(reader, stem + name + "norm1", shape),
                           read(name + "attn.qkv", 3 * width, width),
                           read(name + "attn.proj", width, width),
                           read_layer_norm(reader, stem + name + "norm2", shape),
                           {read(name + "mlp.linear_fc1", shape.mlp_width, width), shape.activation,
                            read(name + "mlp.linear_fc2", width, shape.mlp_width)}});
  }
  spec.final_norm = read_layer_norm(reader, stem + "merger.norm", shape);
  spec.head = {read("merger.linear_fc1", merged, merged), EncoderActivation::kGelu,
               read("merger.linear_fc2", config.out_width, merged)};
}

std::vector<float> VisionTower::see(const Picture& picture, Encoder& encoder) const {
  const PictureSize grid = {picture.size.width / config.patch_side,
                            picture.size.height / config.patch_side};
  const std::vector<Place> places = places_in(grid, config.merged_side);
  const size_t width = spec.width;
  std::vector<float> rows(places.size() * width);
  std::vector<float> patches;
  patches.reserve(picture.levels.size() * config.frames);
  std::vector<float> angles;
  for (size_t index = 0; index < places.size(); ++index) {
    append_patch(config, picture, places[index], patches);
    add_position(*this, grid, places[index], {&rows[index * width], width});
    append_angles(config, places[index], angles);
  }
  positions.require_unchanged();
  const auto length = static_cast<int>(places.size());
  encoder.encode({{&length, 1}, rows, patches, angles});
  return encoder.apply_head(rows);
}

}  // namespace octavo
