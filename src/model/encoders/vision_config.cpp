#include <climits>
#include <cmath>
#include <nlohmann/json.hpp>

#include "base/json.h"
#include "checkpoint/known_keys.h"
#include "checkpoint/model_source.h"
#include "model/encoders/vision.h"

namespace octavo {
namespace {

constexpr std::string_view kWouldSeeOtherwise = "Without it the model would see other images.";

constexpr UnbuiltKey kUnbuiltInTowers[] = {
    {"in_channels", "Another number of colours", "[3]"},
    {"deepstack_visual_indexes", "Feeding later layers", "[[]]"},
};

constexpr UnbuiltKey kUnbuiltInProcessors[] = {
    {"do_resize", "Keeping an image's size", "[true]"},
    {"do_rescale", "Keeping an image's levels", "[true]"},
    {"do_normalize", "Keeping an image's levels", "[true]"},
    {"resample", "Another filter than the bicubic", "[3]"},
};

// Newer versions of Transformers save it inside the whole processor's file.
Settings find_processor(ModelSource& source) {
  if (const auto path = source.find_if_known("processor_config.json")) {
    if (auto inner = Settings::read(*path).object("image_processor")) return *std::move(inner);
  }
  return Settings::read(source.require("preprocessor_config.json"));
}

void read_pixel_limits(const Settings& settings, VisionConfig& config) {
  const auto read = [](const Settings& from, const char* key, int& limit) {
    limit = from.integer(key, 1, INT_MAX).value_or(limit);
  };
  if (const std::optional<Settings> size = settings.object("size")) {
    read(*size, "shortest_edge", config.least_pixels);
    read(*size, "longest_edge", config.most_pixels);
  }
  read(settings, "min_pixels", config.least_pixels);
  read(settings, "max_pixels", config.most_pixels);
}

void read_processor(const Settings& processor, VisionConfig& config) {
  refuse_unbuilt_keys(processor, kUnbuiltInProcessors, kWouldSeeOtherwise);
  for (const auto& [key, size] :
       {std::pair("patch_size", config.patch_side), std::pair("merge_size", config.merged_side),
        std::pair("temporal_patch_size", config.frames)}) {
    if (processor.size(key, INT_MAX, size) != size)
      processor.refuse(key, fmt::format("The tower in config.json has {}.", size));
  }
  const double factor = processor.number("rescale_factor", 1e-9, 1).value_or(1.0 / 255);
  const auto read_levels = [&](const char* key, double least, auto& levels) {
    const std::vector<double> given = processor.numbers(key, least, 1e3);
    if (given.size() != 1 && given.size() != levels.size())
      processor.refuse(key, "It must have a number for each of three colours.");
    for (size_t i = 0; i < levels.size(); ++i)
      levels[i] = static_cast<float>(given[i % given.size()] / factor);
  };
  read_levels("image_mean", -1e3, config.offsets);
  read_levels("image_std", 1e-9, config.divisors);
  read_pixel_limits(processor, config);
}

}  // namespace

VisionConfig::VisionConfig(ModelSource& source, int text_width, const JsonObject& overrides)
    : least_pixels(56 * 56), most_pixels(28 * 28 * 1280) {
  const Settings whole = source.read_config();
  const Settings tower = *whole.object("vision_config");
  refuse_unbuilt_keys(tower, kUnbuiltInTowers, kWouldSeeOtherwise);
  shape = read_encoder_shape(tower, "depth", "num_heads",
                             {27, 1152, 16, 4304, EncoderActivation::kGeluByTanh, 1e-6F});
  if (shape.width / shape.heads % 4 != 0)
    tower.refuse("num_heads", "A head's size must be a multiple of 4.");
  image_token = whole.integer("image_token_id", 0, INT_MAX).value_or(248056);
  out_width = tower.size("out_hidden_size", INT_MAX, 3584);
  if (out_width != text_width)
    tower.refuse("out_hidden_size", fmt::format("The text's hidden_size is {}.", text_width));
  patch_side = tower.size("patch_size", 64, 16);
  merged_side = tower.size("spatial_merge_size", 4, 2);
  frames = tower.size("temporal_patch_size", 4, 2);
  const int table_size = tower.size("num_position_embeddings", 1 << 16, 2304);
  table_side = static_cast<int>(std::sqrt(table_size));
  if (table_side * table_side != table_size)
    tower.refuse("num_position_embeddings", "It must be a square.");
  const std::optional<Settings> rope = tower.object("rope_parameters");
  rope_theta = rope.value_or(tower).number("rope_theta", 1, 1e12).value_or(10000);
  tower.ignore("model_type initializer_range dtype torch_dtype");
  warn_of_unread_keys(tower);

  read_processor(find_processor(source), *this);
  const Settings given = Settings::of(*overrides, "--mm-processor-kwargs");
  read_pixel_limits(given, *this);
  if (given.integer("min_pixels", 1, INT_MAX) > most_pixels)
    given.refuse("min_pixels", fmt::format("It must not exceed max_pixels, {}.", most_pixels));
  warn_of_unread_keys(given);
}

PictureSize VisionConfig::fitted(PictureSize size) const {
  constexpr int64_t kMostTimesLonger = 200;
  const auto [shorter, longer] = std::minmax(size.width, size.height);
  if (longer > kMostTimesLonger * shorter) {
    throw_input_error(
        "has {} by {} pixels, and one side may be at most {} times the other. Crop it", size.width,
        size.height, kMostTimesLonger);
  }
  const int side = token_side();
  const auto in_tokens = [&](const auto& count) {
    return PictureSize{side * static_cast<int>(count(size.width)),
                       side * static_cast<int>(count(size.height))};
  };
  const auto pixels = static_cast<double>(size.pixels());
  const PictureSize nearest = in_tokens([&](double length) { return std::rint(length / side); });
  if (nearest.pixels() > most_pixels) {
    const double shrink = std::sqrt(pixels / most_pixels);
    return in_tokens([&](double length) { return std::max(1.0, length / shrink / side); });
  }
  if (nearest.pixels() >= least_pixels) return nearest;
  const double growth = std::sqrt(least_pixels / pixels);
  return in_tokens([&](double length) { return std::ceil(length * growth / side); });
}

}  // namespace octavo
