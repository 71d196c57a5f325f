#include "backend/ref/rows.h"

#include <algorithm>
#include <cmath>

#include "ops/rope_angles.h"

namespace octavo::ref {

void map_row(const RowMapSpec& map, const Row& in, const Row* other, Row& out) {
  std::map<int, double> sums;
  for (int group = 0; group < map.groups; ++group) {
    double factor = 1;
    if (map.norm) {
      const auto [first, count] = map.normed_columns_of(group);
      const std::span normed = std::span(in).subspan(first, count);
      factor = 1 / std::sqrt(dot(normed, normed) / count + map.norm->epsilon);
    }
    for (int column = 0; column < map.width; ++column) {
      const auto at = [&](Operand operand) { return operand.at(group, column, map.width); };
      const double gain = map.norm ? map.norm->gains[at({})] : 1;
      const double term = activated(map.activation, in[at(map.in)] * factor * gain * map.in_scale);
      sums[at(map.out)] += map.scale * term * (other != nullptr ? (*other)[at(map.other)] : 1);
    }
  }
  for (const auto& [place, sum] : sums) {
    out[place] = static_cast<float>(map.kept == 0 ? sum : sum + map.kept * out[place]);
  }
}

Row& RowCache::kept(const Batch& batch, int row, int position, bool windowed, int column) {
  const PageId page = batch.page_at(batch.span_at(row), position, windowed);
  return rows_[{windowed, page, position % kPageTokens, column}];
}

void RowCache::convolve(const Batch& batch, int row, const ConvolutionSpec& layer, const Row& in,
                        Row& out) {
  const int position = batch.positions[row];
  kept(batch, row, position, true, layer.cache_column) = in;
  std::vector<double> sums(layer.channels);
  for (int tap = 0; tap < layer.taps; ++tap) {
    const int earlier = position - (layer.taps - 1 - tap) * layer.dilation;
    if (earlier < 0) continue;
    const Row& input = kept(batch, row, earlier, true, layer.cache_column);
    for (int i = 0; i < layer.channels; ++i) {
      sums[i] += double{layer.filters[tap * layer.channels + i]} * input.at(i);
    }
  }
  for (int i = 0; i < layer.channels; ++i) out[i] += static_cast<float>(silu(sums[i]));
}

std::vector<bool> RowCache::choose_blocks(const Batch& batch, int row, const KeyChoiceSpec& choice,
                                          const Row& in) {
  const auto head_at = [&](int start) {
    return Row(in.begin() + start, in.begin() + start + choice.head_dim);
  };
  const auto at_position = [&](const Row& head, const RmsNorm& norm, int position) {
    Row angles(2 * choice.rope.frequencies.size());
    fill_rope_angles(choice.rope, position, 0, angles);
    return turned(normalized(head, norm), angles);
  };
  const int position = batch.positions[row];
  kept(batch, row, position, false, choice.cache_column) = head_at(choice.key_at());

  Row scores(choice.blocks_up_to(position));
  for (int block = 0; block < std::ssize(scores); ++block) {
    const int first = block * choice.block_tokens;
    Row mean(choice.head_dim);
    for (int token = first; token < first + choice.block_tokens; ++token) {
      const Row& key = kept(batch, row, token, false, choice.cache_column);
      for (int i = 0; i < choice.head_dim; ++i) {
        mean[i] += key.at(i) / static_cast<float>(choice.block_tokens);
      }
    }
    const Row key = at_position(mean, choice.key_norm, first);
    for (int head = 0; head < choice.heads; ++head) {
      const Row query = at_position(head_at(head * choice.head_dim), choice.query_norm, position);
      scores[block] += static_cast<float>(std::max(0.0, dot(query, key)));
    }
  }
  std::vector<bool> chosen(scores.size());
  const std::vector<int> order = ranking(scores);
  for (int place = 0; place < std::min<int>(std::ssize(order), choice.chosen_blocks); ++place) {
    chosen[order[place]] = true;
  }
  return chosen;
}

}  // namespace octavo::ref
