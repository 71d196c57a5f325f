#include "quantize/rounding/error_feedback.h"

#include <algorithm>
#include <compare>
#include <numeric>

namespace octavo {
namespace {

// Cholesky's factorisation, a panel of columns at a time.
class Factor {
 public:
  // entry(row, column) is asked for the upper triangle of a matrix whose pivots are at least 1.
  template <class Entry>
  Factor(const Workers& workers, int size, const Entry& entry)
      : workers_(workers), size_(size), negated_{.columns = size + 16} {
    negated_.resize(size);
    std::vector<float> panel;
    for (int first = 0; first < size; first += kPanelWidth) {
      const int end = std::min(size, first + kPanelWidth);
      panel.assign(static_cast<size_t>(end) * kPanelWidth, 0);
      for (int column = first; column < end; ++column) {
        for (int row = 0; row <= column; ++row) {
          panel[row * kPanelWidth + column - first] = entry(row, column);
        }
      }
      for (int top = 0; top < end; top += kPanelWidth) solve_square(panel.data(), first, top);
    }
  }

  float at(int row, int column) const { return -negated_.row(column)[row]; }

 private:
  // Finishes the rows from `top` on, of the panel whose first column is `first`.
  void solve_square(float* panel, int first, int top) {
    const int rows = std::min(kPanelWidth, size_ - top);
    const int columns = std::min(kPanelWidth, size_ - first);
    float* square = panel + top * kPanelWidth;
    workers_.add_product(negated_.row(top).data(), negated_.columns, rows, panel, top, square);
    for (int i = 0; i < rows; ++i) {
      const int row = top + i;
      float* values = square + i * kPanelWidth;
      workers_.add_product(&negated_.row(row)[top], 0, 1, square, i, values);
      const float pivot = top == first ? std::sqrt(std::max(values[i], 1.0F)) : at(row, row);
      for (int j = 0; j < kPanelWidth; ++j) values[j] /= pivot;
      if (top == first) values[i] = pivot;
      for (int j = std::max(0, row - first); j < columns; ++j) {
        negated_.row(first + j)[row] = -values[j];
      }
    }
  }

  const Workers& workers_;
  int size_;
  // -R, transposed.
  FloatMatrix negated_;
};

FeedbackBlock plan_block(const Workers& workers, const GramBlock& gram, int tokens,
                         std::span<const float> divisors, std::span<const float> noise) {
  const int size = gram.channels();
  const auto product = [&](int i, int j) { return gram.at(i, j) / (divisors[i] * divisors[j]); };
  std::vector<float> energies(size);
  for (int i = 0; i < size; ++i) energies[i] = product(i, i);
  std::vector<int> order(size);
  std::iota(order.begin(), order.end(), 0);
  std::ranges::sort(order, [&](int a, int b) {
    const auto by_cost = std::strong_order(energies[a] * noise[a], energies[b] * noise[b]);
    return std::is_eq(by_cost) ? a < b : std::is_lt(by_cost);
  });

  // Few tokens show correlations that are not there, and a channel that was quiet may not stay
  // so. The floor follows the median, since outlier channels would set a mean.
  const float scarcity = static_cast<float>(size) / static_cast<float>(std::max(tokens, 1));
  const float own_damping = 0.002F + 0.1F * scarcity;
  const float floor = median_of(energies) * (0.02F + 0.5F * scarcity);
  const float inverse_floor = std::isnormal(floor) ? 1 / floor : 0;
  const Factor factor(workers, size, [&](int row, int column) {
    const float value = product(order[row], order[column]) * inverse_floor;
    return row == column ? value * (1 + own_damping) + 1 : value;
  });

  FeedbackBlock block = {.shares = {.columns = size + 16}};
  block.shares.resize(size);
  for (int k = 0; k < size; ++k) {
    block.columns.push_back(gram.first_channel() + order[k]);
    for (int i = k + 1; i < size; ++i) block.shares.row(k)[i] = factor.at(k, i) / factor.at(k, k);
  }
  return block;
}

}  // namespace

std::vector<FeedbackBlock> plan_feedback(Workers& workers, const InputStatistics& inputs,
                                         std::span<const float> divisors,
                                         std::span<const float> noise) {
  std::vector<FeedbackBlock> blocks(inputs.gram.size());
  workers.pool.for_each(static_cast<int>(blocks.size()), [&](int index, int /*thread*/) {
    const GramBlock& gram = inputs.gram[index];
    blocks[index] =
        plan_block(workers, gram, inputs.gram_tokens, divisors.subspan(gram.first_channel()),
                   noise.subspan(gram.first_channel()));
  });
  return blocks;
}

}  // namespace octavo
