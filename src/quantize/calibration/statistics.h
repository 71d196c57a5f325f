// What calibration learns about the inputs of one layer's sites.
#pragma once

#include <deque>
#include <vector>

#include "quantize/workers.h"

namespace octavo {

// The sums of x[i] * x[j] for a run of neighbouring input channels.
class GramBlock {
 public:
  GramBlock(int first_channel, int channels);

  int first_channel() const { return first_channel_; }
  int channels() const { return channels_; }
  // Indices count from the block's first channel.
  float at(int i, int j) const {
    const int column = std::max(i, j);
    return sums_[(column / kPanelWidth * channels_ + std::min(i, j)) * kPanelWidth +
                 column % kPanelWidth];
  }
  void add(Workers& workers, const FloatMatrix& rows, int first_row, int row_count);
  void add(const GramBlock& other, float factor);

 private:
  int first_channel_;
  int channels_;
  // As panels, each filled from the top to the diagonal.
  std::vector<float> sums_;
};

struct InputStatistics {
  explicit InputStatistics(int channels = 0);

  void add_products(Workers& workers, const FloatMatrix& rows);
  // Adds what that many of the other's tokens would, if they were as large as its own.
  void lean_on(const InputStatistics& other, int tokens);
  // The diagonal of the Gram matrix.
  std::vector<float> energies() const;

  // The largest magnitude in each channel, over all tokens.
  std::vector<float> maxima;
  // These two hold a random share of the tokens, each scaled by how much its error matters.
  std::vector<GramBlock> gram;
  FloatMatrix examples;
  int gram_tokens = 0;
};

// Each has an entry for every channel of every KV head. The two channels of a RoPE pair hold the
// figure of the pair, which no position changes.
struct AttentionStatistics {
  std::vector<float> query_energies;
  std::vector<float> key_energies;
  std::vector<float> key_maxima;
  std::vector<float> value_maxima;
  // Of k_proj's output, if a norm follows it.
  float key_maximum_before_norm = 0;
};

struct LayerStatistics {
  // One for each site. The observer keeps pointers to them while it adds more.
  std::deque<InputStatistics> inputs;
  // Empty, or for each routed expert the inputs of its first matrices.
  std::deque<InputStatistics> expert_inputs;
  AttentionStatistics attention;
};

}  // namespace octavo
