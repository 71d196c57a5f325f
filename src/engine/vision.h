#pragma once

#include <memory>
#include <vector>

#include "engine/request.h"
#include "loader/engine_options.h"
#include "model/encoders/vision.h"
#include "ops/numerics.h"

namespace octavo {

class Tokenizer;
struct ModelPlan;

// A model's way from pictures to rows of its prompt. It always runs on the CPU.
class Vision {
 public:
  // Null for a model without a tower. One that cannot be used leaves a warning, and text still
  // works.
  static std::unique_ptr<Vision> find(const EngineOptions& options, const ModelPlan& plan,
                                      const Tokenizer& tokenizer);
  Vision(VisionTower tower, const EngineOptions& options, const ModelPlan& plan);

  int max_images() const { return max_images_; }
  // Of what an image is made into, for each of its tokens.
  size_t bytes_per_token() const;

  // Any thread may call these two. The first throws an InputError whose message goes on from the
  // image's name, also if the image alone is more than the context.
  std::shared_ptr<const Image> prepare(Picture picture) const;
  // The template has written one token for each image, which becomes as many as that needs.
  std::vector<PromptImage> place(std::vector<std::shared_ptr<const Image>> images,
                                 std::vector<TokenId>& prompt) const;

  // For one thread. The first call loads the tower, so that it costs nothing where there is only
  // text. Throws an InputError if memory is short.
  std::vector<float> see(const Image& image);

 private:
  VisionTower tower_;
  Numerics numerics_;
  int threads_;
  int max_images_;
  int max_model_len_;
  std::unique_ptr<Encoder> encoder_;
};

}  // namespace octavo
