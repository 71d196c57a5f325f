#include "quantize/calibration/stage.h"

#include <algorithm>
#include <numeric>
#include <utility>

#include "base/arithmetic.h"

namespace octavo {

Stage::Stage(const Architecture& architecture, WeightReader& weights, ModelPart part,
             std::unique_ptr<Backend> backend, int max_context, int max_texts)
    : width_(architecture.passed_width()),
      stream_width_(architecture.stream_width()),
      backend_(std::move(backend)),
      model_(architecture, weights, *backend_, part),
      scratch_(model_.make_scratch(*backend_, kStageTokens)),
      pages_(std::max(divide_up(max_context, kPageTokens), max_texts)) {
  for (size_t i = 0; i < pages_.size(); ++i) pages_[i] = static_cast<PageId>(i);
  if (part.layers > 0) {
    const auto pages = static_cast<int>(pages_.size());
    model_.allocate_caches(*backend_, pages, pages);
    backend_->allocate_state(model_.state_shape(), max_texts);
  }
}

void Stage::run(std::span<const TokenId> window, std::span<float> rows) {
  for (size_t first = 0; first < window.size(); first += kStageTokens) {
    const size_t count = std::min<size_t>(kStageTokens, window.size() - first);
    Batch batch;
    batch.add_part(window, static_cast<int>(first), static_cast<int>(count), pages_, SlotId{});
    forward(batch, rows.subspan(first * width_, count * width_));
  }
}

void Stage::run_apart(std::span<const TokenId> tokens, std::span<float> rows) {
  Batch batch;
  for (size_t i = 0; i < tokens.size(); ++i) {
    batch.add_span(tokens.subspan(i, 1), 0, std::span(pages_).subspan(i), static_cast<SlotId>(i));
  }
  forward(batch, rows);
}

void Stage::forward(const Batch& batch, std::span<float> rows) {
  const IndexRange lent = {stream_width_, static_cast<int>(width_) - stream_width_};
  write(rows, {0, stream_width_}, *scratch_.hidden);
  if (scratch_.lent != nullptr) write(rows, lent, *scratch_.lent);
  model_.forward(*backend_, batch, scratch_);
  read(*scratch_.hidden, {0, stream_width_}, rows);
  if (scratch_.lent != nullptr) read(*scratch_.lent, lent, rows);
}

void Stage::write(std::span<const float> rows, IndexRange columns, Activations& out) {
  staged_.clear();
  for (size_t first = columns.first; first < rows.size(); first += width_) {
    const std::span<const float> own = rows.subspan(first, columns.count);
    staged_.insert(staged_.end(), own.begin(), own.end());
  }
  backend_->write(staged_, out);
}

void Stage::read(const Activations& in, IndexRange columns, std::span<float> rows) {
  const size_t count = rows.size() / width_;
  staged_.resize(count * columns.count);
  backend_->read(in, staged_);
  for (size_t row = 0; row < count; ++row) {
    std::copy_n(&staged_[row * columns.count], columns.count, &rows[row * width_ + columns.first]);
  }
}

void Stage::compute_logits(std::span<const float> rows, std::span<float> logits) {
  std::vector<int32_t> all(rows.size() / width_);
  std::iota(all.begin(), all.end(), 0);
  write(rows, {0, stream_width_}, *scratch_.hidden);
  model_.compute_logits(*backend_, all, scratch_);
  backend_->read(*scratch_.logits, logits);
}

}  // namespace octavo
