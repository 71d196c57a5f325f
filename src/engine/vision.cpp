#include "engine/vision.h"

#include <algorithm>

#include "base/log.h"
#include "base/machine.h"
#include "base/printable.h"
#include "checkpoint/hub/digest.h"
#include "loader/encoders.h"
#include "loader/model_plan.h"
#include "text/tokenizer.h"

namespace octavo {

std::unique_ptr<Vision> Vision::find(const EngineOptions& options, const ModelPlan& plan,
                                     const Tokenizer& tokenizer) {
  const Architecture& model = plan.report.architecture;
  if (!model.may_see_images || options.max_images == 0 || model.head.empty()) return nullptr;
  try {
    const VisionConfig config(*plan.source, model.hidden_size, options.mm_processor_kwargs);
    if (!tokenizer.is_special(config.image_token)) {
      throw_input_error("The image_token_id, {}, is none of the tokenizer's special tokens.",
                        config.image_token);
    }
    const auto weights = options.load_format == LoadFormat::kDummy
                             ? make_dummy_weights(model.dtype, plan.report.quantization)
                             : open_weights(*plan.source, plan.report.quantization);
    auto vision = std::make_unique<Vision>(VisionTower(config, *weights), options, plan);
    log_info("The vision tower runs on the CPU, and is loaded with the first image.");
    return vision;
  } catch (const InputError& error) {
    if (options.mm_processor_kwargs) throw;
    log_warning("Images will be refused. {}", error.what());
    return nullptr;
  }
}

Vision::Vision(VisionTower tower, const EngineOptions& options, const ModelPlan& plan)
    : tower_(std::move(tower)),
      // Checkpoints leave their towers unquantized, and so does -q.
      numerics_{.narrow_float32_to = plan.numerics.narrow_float32_to},
      threads_(plan.report.threads),
      max_images_(options.max_images),
      max_model_len_(plan.report.max_model_len) {}

size_t Vision::bytes_per_token() const {
  const size_t side = tower_.config.token_side();
  return side * side * Picture::kChannels + sizeof(float) * tower_.config.out_width;
}

std::shared_ptr<const Image> Vision::prepare(Picture picture) const {
  const PictureSize size = tower_.config.fitted(picture.size);
  const int side = tower_.config.token_side();
  const PictureSize grid = {size.width / side, size.height / side};
  if (grid.pixels() >= max_model_len_) {
    throw_input_error(
        "would take {} tokens, and the context has {}. Scale it down, or have that done with "
        R"(--mm-processor-kwargs '{{"max_pixels": N}}')",
        grid.pixels(), max_model_len_);
  }
  Image image = {resized(std::move(picture), size), grid};
  const std::vector<uint8_t>& levels = image.picture.levels;
  image.digest = sha256_of(
      fmt::format("{}:{}", size.width,
                  sha256_of({reinterpret_cast<const char*>(levels.data()), levels.size()})));
  return std::make_shared<const Image>(std::move(image));
}

std::vector<PromptImage> Vision::place(std::vector<std::shared_ptr<const Image>> images,
                                       std::vector<TokenId>& prompt) const {
  const TokenId mark = tower_.config.image_token;
  if (const auto marks = std::ranges::count(prompt, mark); marks != std::ssize(images)) {
    throw_input_error("The chat has {} images, but the model's chat template shows {}.",
                      images.size(), marks);
  }
  std::vector<PromptImage> placed;
  std::vector<TokenId> longer;
  for (const TokenId token : prompt) {
    if (token == mark)
      placed.push_back({static_cast<int>(longer.size()), std::move(images[placed.size()])});
    longer.insert(longer.end(), token == mark ? placed.back().image->tokens() : 1, token);
  }
  prompt = std::move(longer);
  return placed;
}

std::vector<float> Vision::see(const Image& image) {
  const VisionConfig& config = tower_.config;
  // The stream, queries, keys and padded values, and the patches.
  const uint64_t patch_bytes =
      sizeof(float) * (5 * config.shape.width + tower_.spec.patch_projection->inputs());
  uint64_t bytes = patch_bytes * image.tokens() * config.merged_side * config.merged_side;
  if (!encoder_) {
    bytes += config.shape.parameters() * size_of(numerics_.weight_dtype(tower_.spec.head->first));
  }
  if (const uint64_t available = available_memory_bytes(); bytes > available) {
    throw_input_error("An image of {} tokens needs {} of memory, and {} is free.", image.tokens(),
                      format_bytes(bytes), format_bytes(available));
  }
  if (!encoder_) encoder_ = make_encoder(tower_.spec, numerics_, threads_);
  return tower_.see(image.picture, *encoder_);
}

}  // namespace octavo
