#pragma once

#include <memory>
#include <span>
#include <vector>

#include "eval/windows.h"
#include "model/model.h"

namespace octavo {

// The most tokens in one step.
inline constexpr int kStageTokens = 512;

// What passes between two layers for some windows. Each token has a row: the residual stream, and
// then any keys and values that layers lend.
using Residuals = std::vector<float>;

// One part of the model that `serve` runs, on a back end of its own, which frees the weights when
// it ends.
class Stage {
 public:
  Stage(const Architecture& architecture, WeightReader& weights, ModelPart part,
        std::unique_ptr<Backend> backend, int max_context, int max_texts = 1);

  // Takes the rows of one window through the part.
  void run(std::span<const TokenId> window, std::span<float> rows);
  // Takes each token through it as the first of a text of its own. There are at most `max_texts`.
  void run_apart(std::span<const TokenId> tokens, std::span<float> rows);
  // For a head, and at most kMaxLogitRows rows.
  void compute_logits(std::span<const float> rows, std::span<float> logits);

 private:
  void forward(const Batch& batch, std::span<float> rows);
  // These two move some columns of each row.
  void write(std::span<const float> rows, IndexRange columns, Activations& out);
  void read(const Activations& in, IndexRange columns, std::span<float> rows);

  size_t width_;
  int stream_width_;
  std::unique_ptr<Backend> backend_;
  Model model_;
  Scratch scratch_;
  std::vector<PageId> pages_;
  std::vector<float> staged_;
};

}  // namespace octavo
