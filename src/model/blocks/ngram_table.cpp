#include "model/blocks/ngram_table.h"

#include <algorithm>
#include <numeric>

#include "base/arithmetic.h"
#include "base/random.h"

namespace octavo {

NgramTable::NgramTable(const ModelBuilder& builder, const NgramsLayout& layout)
    : multipliers_(layout.longest),
      head_offsets_(layout.usual_head_sizes.size()),
      boundary_(layout.boundary) {
  // Times a token, a multiplier fits in 63 bits.
  const int64_t largest = INT64_MAX / builder.model.vocab_size;
  for (int i = 0; i < layout.longest; ++i)
    multipliers_[i] = static_cast<int64_t>(random_bits(0, i) % largest);
  const std::vector<int64_t>& sizes = layout.usual_head_sizes;
  std::exclusive_scan(sizes.begin(), sizes.end(), head_offsets_.begin(), int64_t{0});

  multipliers_ = builder.reader.integers(layout.multipliers, multipliers_);
  head_sizes_ = builder.reader.integers(layout.head_sizes, sizes);
  head_offsets_ = builder.reader.integers(layout.head_offsets, head_offsets_);
  bool fits =
      std::ranges::all_of(multipliers_, [&](int64_t each) { return each >= 0 && each <= largest; });
  for (size_t head = 0; head < sizes.size(); ++head) {
    fits = fits && head_sizes_[head] > 0 && head_offsets_[head] >= 0 &&
           head_sizes_[head] <= layout.table_rows - head_offsets_[head];
  }
  if (!fits) {
    throw_input_error(
        "The tensors '{}', '{}' and '{}' do not fit the table of {} rows that {} describes. Check "
        "that both are of the same model.",
        layout.multipliers, layout.head_sizes, layout.head_offsets, layout.table_rows,
        builder.model.path.string());
  }
  read_shards(builder, layout);
}

void NgramTable::read_shards(const ModelBuilder& builder, const NgramsLayout& layout) {
  const bool is_whole = builder.reader.contains(layout.table + ".weight");
  const int64_t shard_rows = divide_up<int64_t>(layout.table_rows, is_whole ? 1 : layout.shards);
  for (int64_t first = 0; first < layout.table_rows; first += shard_rows) {
    MatrixName name = MatrixName::of_table(
        is_whole ? layout.table : fmt::format("{}.shard_{}", layout.table, shards_.size()));
    name.scaled_with = layout.table;
    shards_.push_back(
        builder.read_matrix(name, static_cast<int>(std::min(shard_rows, layout.table_rows - first)),
                            layout.width / static_cast<int>(head_sizes_.size())));
  }
}

void NgramTable::look_up(const Batch& batch, int row, std::span<float> values) const {
  const Span& span = batch.span_at(row);
  const size_t heads_per_length = head_sizes_.size() / (multipliers_.size() - 1);
  const size_t width = values.size() / head_sizes_.size();
  int64_t hash = batch.tokens[row] * multipliers_.front();
  TokenId token = -1;
  for (int back = 1; back < std::ssize(multipliers_); ++back) {
    if (token == boundary_ || back > batch.positions[row]) {
      token = boundary_;
    } else {
      token = row - back >= span.first_row ? batch.tokens[row - back]
                                           : span.preceding[span.first_row - 1 - (row - back)];
    }
    hash ^= token * multipliers_[back];
    for (size_t head = (back - 1) * heads_per_length; head < back * heads_per_length; ++head) {
      const int64_t index = head_offsets_[head] + hash % head_sizes_[head];
      const QuantizedTensor& shard = shards_[index / shards_.front().rows];
      shard.read_row(static_cast<int>(index % shards_.front().rows),
                     values.subspan(head * width, width));
      if (row + 1 == batch.rows()) shard.require_unchanged();
    }
  }
}

}  // namespace octavo
