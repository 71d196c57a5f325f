#include "backend/cpu/delta_net.h"

#include <algorithm>
#include <cmath>

namespace octavo::cpu {
namespace {

// A tile of the memory stays in the first-level cache for this many tokens.
constexpr int kBlockTokens = 32;
constexpr int kPrefetchTokens = 4;
constexpr int kLineFloats = 16;
static_assert(kMaxDrafts <= kBlockTokens);

float softplus(float x) { return std::max(x, 0.0F) + std::log1p(std::exp(-std::abs(x))); }

float inverse_length(const VectorKernels& vectors, std::span<const float> values) {
  return 1 / std::sqrt(vectors.dot(values, values.data()) + 1e-6F);
}

void prefetch(const float* values, int count) {
  for (int at = 0; at < count; at += kLineFloats) __builtin_prefetch(values + at);
}

}  // namespace

DeltaHeadLayout::DeltaHeadLayout(const DeltaNetShape& layer_shape)
    : shape(layer_shape),
      key_at(round_up(shape.key_dim, kTileColumns)),
      value_at(2 * key_at),
      channels(value_at + round_up(shape.value_dim, kTileColumns)),
      tiles(divide_up(shape.value_dim, kTileColumns)),
      memory_floats(static_cast<size_t>(tiles) * shape.key_dim * kTileColumns),
      history_floats(static_cast<size_t>(shape.taps - 1) * channels) {}

size_t DeltaHeadLayout::slot_floats(int max_drafts) const {
  return state_floats() + round_up(max_drafts * (channels + 2), kLineFloats);
}

void DeltaHeadLayout::gather(int head, const float* row, int step, float* out) const {
  const auto copy = [&](int from, int count, int to, int end) {
    for (int i = 0; i < count; ++i) out[to + i] = row[(from + i) * step];
    std::fill(out + to + count, out + end, 0.0F);
  };
  copy(shape.query_at(head), shape.key_dim, 0, key_at);
  copy(shape.key_at(head), shape.key_dim, key_at, value_at);
  copy(shape.value_at(head), shape.value_dim, value_at, channels);
}

PackedDeltaNet::PackedDeltaNet(const DeltaNetSpec& layer)
    : spec(layer),
      layout(layer.shape),
      filters(static_cast<size_t>(layer.shape.value_heads) * layer.shape.taps * layout.channels) {
  const int taps = layer.shape.taps;
  for (int head = 0; head < layer.shape.value_heads; ++head) {
    for (int tap = 0; tap < taps; ++tap) {
      layout.gather(head, &layer.filters[tap], taps,
                    &filters[(head * taps + tap) * layout.channels]);
    }
  }
}

// One span's tokens for one value head.
class DeltaNetOp::HeadWork {
 public:
  HeadWork(const DeltaNetOp& op, const PackedDeltaNet& layer, const Span& span, int head,
           int thread)
      : op_(op),
        vectors_(op.context_.vectors),
        layer_(layer),
        layout_(layer.layout),
        shape_(layer.spec.shape),
        span_(span),
        head_(head),
        state_(state_in(span.state_slot)),
        inputs_(op.inputs_.data(thread)),
        mixed_(op.mixed_.data(thread)),
        draft_state_(op.draft_states_.data(thread)) {}

  void run(const Batch& batch, const HostActivations& qkvz, const HostActivations& gates,
           const HostActivations& out) {
    const size_t size = layout_.state_floats();
    restore();
    const int first_draft = end_row() - span_.draft_count;
    for (int first = span_.first_row, end = first; end < first_draft; first = end) {
      // A block ends where a snapshot is wanted.
      SlotId snapshot = SlotId::kNone;
      while (end < std::min(first_draft, first + kBlockTokens) && snapshot == SlotId::kNone) {
        snapshot = batch.snapshot_slots[end++];
      }
      load_block(qkvz, gates, first, end - first);
      advance(state_, end - first);
      finish(qkvz, out, first, end - first);
      if (snapshot != SlotId::kNone) std::copy_n(state_, size, state_in(snapshot));
    }

    if (span_.draft_count == 0) return;
    load_block(qkvz, gates, first_draft, span_.draft_count);
    std::copy_n(block(), span_.draft_count * layout_.channels, logged_channels());
    std::copy_n(gates_, 2 * span_.draft_count, logged_gates());
    std::copy_n(state_, size, draft_state_);
    advance(draft_state_, span_.draft_count);
    finish(qkvz, out, first_draft, span_.draft_count);
  }

 private:
  int end_row() const { return span_.first_row + span_.token_count; }
  size_t head_floats() const { return layout_.slot_floats(op_.max_drafts_); }
  float* state_in(SlotId slot) const {
    return op_.slots_.as<float>() + static_cast<size_t>(slot) * op_.slot_floats_ +
           (layer_.spec.state_layer * shape_.value_heads + head_) * head_floats();
  }
  float* logged_channels() const { return state_ + layout_.state_floats(); }
  float* logged_gates() const { return logged_channels() + op_.max_drafts_ * layout_.channels; }
  // The block's channels follow room for those of the tokens before it.
  float* block() const { return inputs_ + layout_.history_floats; }
  float* mixed(int token) const { return mixed_ + token * layout_.channels; }

  void restore() {
    if (span_.first_position == 0) {
      std::fill_n(state_, layout_.state_floats(), 0.0F);
    } else if (span_.source_slot != span_.state_slot) {
      std::copy_n(state_in(span_.source_slot), layout_.state_floats(), state_);
    } else if (span_.accepted_drafts > 0) {
      std::copy_n(logged_channels(), span_.accepted_drafts * layout_.channels, block());
      std::copy_n(logged_gates(), 2 * span_.accepted_drafts, gates_);
      advance(state_, span_.accepted_drafts);
    }
  }

  void load_block(const HostActivations& qkvz, const HostActivations& gates, int first_row,
                  int tokens) {
    for (int token = 0; token < tokens; ++token) {
      const int row = first_row + token;
      // Rows are too far apart for the processor to see the pattern.
      const float* later = qkvz.data(std::min(row + kPrefetchTokens, end_row() - 1));
      prefetch(later + shape_.query_at(head_), shape_.key_dim);
      prefetch(later + shape_.key_at(head_), shape_.key_dim);
      prefetch(later + shape_.value_at(head_), shape_.value_dim);
      prefetch(qkvz.data(row) + shape_.gate_at(head_), shape_.value_dim);
      layout_.gather(head_, qkvz.data(row), 1, block() + token * layout_.channels);
      gates_[2 * token] = gates.data(row)[head_];
      gates_[2 * token + 1] = gates.data(row)[shape_.value_heads + head_];
    }
  }

  // Takes the block into the state, and leaves what its queries recall in `mixed_`.
  void advance(float* state, int tokens) const {
    const int channels = layout_.channels;
    float* history = state + layout_.memory_floats;
    std::copy_n(history, layout_.history_floats, inputs_);
    DeltaStep steps[kBlockTokens];
    for (int token = 0; token < tokens; ++token) {
      vectors_.convolve(inputs_ + token * channels, &layer_.filters[head_ * shape_.taps * channels],
                        shape_.taps, channels, std::span(mixed(token), channels));
      steps[token] = step_of(token);
    }
    std::copy_n(inputs_ + tokens * channels, layout_.history_floats, history);
    recur(state, std::span(steps, tokens));
  }

  DeltaStep step_of(int token) const {
    const std::span<const float> query(mixed(token), layout_.key_at);
    const std::span<const float> key(mixed(token) + layout_.key_at, layout_.key_at);
    const float fading = std::exp(layer_.spec.log_decay_rates[head_]) *
                         softplus(gates_[2 * token] + layer_.spec.step_biases[head_]);
    // A subnormal product would be slow.
    return {.decay = fading > 60 ? 0 : std::exp(-fading),
            .rate = 1 / (1 + std::exp(-gates_[2 * token + 1])),
            .key_scale = inverse_length(vectors_, key),
            .query_scale =
                inverse_length(vectors_, query) / std::sqrt(static_cast<float>(shape_.key_dim)),
            .key_dot_query = vectors_.dot(key, query.data())};
  }

  void recur(float* state, std::span<const DeltaStep> steps) const {
    const ptrdiff_t tile_floats = ptrdiff_t{shape_.key_dim} * kTileColumns;
    for (int tile = 0; tile < layout_.tiles; ++tile) {
      float* memory = state + tile * tile_floats;
      // The next head's state follows this one's.
      const float* upcoming =
          tile + 1 < layout_.tiles ? memory + tile_floats : state_ + head_floats();
      vectors_.delta_rule({.memory = memory,
                           .upcoming = upcoming,
                           .key_dim = shape_.key_dim,
                           .steps = steps,
                           .queries = mixed_,
                           .keys = mixed_ + layout_.key_at,
                           .values = mixed_ + layout_.value_at + tile * kTileColumns,
                           .stride = layout_.channels});
    }
  }

  void finish(const HostActivations& qkvz, const HostActivations& out, int first_row,
              int tokens) const {
    const RmsNorm& norm = layer_.spec.output_norm;
    const size_t size = shape_.value_dim;
    for (int token = 0; token < tokens; ++token) {
      const std::span<float> result = out.row(first_row + token).subspan(head_ * size, size);
      vectors_.rms_norm({mixed(token) + layout_.value_at, size}, norm.gains.data(), norm.epsilon,
                        result.data());
      vectors_.map_values({.in = qkvz.row(first_row + token).subspan(shape_.gate_at(head_), size),
                           .activation = layer_.spec.output_gate,
                           .other = result.data(),
                           .out = result.data()});
    }
  }

  const DeltaNetOp& op_;
  const VectorKernels& vectors_;
  const PackedDeltaNet& layer_;
  const DeltaHeadLayout& layout_;
  const DeltaNetShape& shape_;
  const Span& span_;
  int head_;
  float* state_;
  float* inputs_;
  float* mixed_;
  float* draft_state_;
  // Each token's `a` and `b`.
  float gates_[2 * kBlockTokens] = {};
};

uint64_t DeltaNetOp::slot_bytes(const StateShape& shape) {
  if (shape.layers == 0) return 0;
  return sizeof(float) * DeltaHeadLayout(shape.layer).slot_floats(shape.max_drafts) *
         shape.layer.value_heads * shape.layers;
}

void DeltaNetOp::allocate(const StateShape& shape, int slots) {
  max_drafts_ = shape.max_drafts;
  slot_floats_ = slot_bytes(shape) / sizeof(float);
  slots_ = MemoryBlock(slot_bytes(shape) * slots, MemoryBlock::Pages::kHuge);
}

void DeltaNetOp::reserve_for(const DeltaNetShape& shape) {
  const DeltaHeadLayout layout(shape);
  const int channels = layout.channels;
  draft_states_.reserve(context_.pool.threads(), static_cast<int>(layout.state_floats()));
  inputs_.reserve(context_.pool.threads(), (shape.taps - 1 + kBlockTokens) * channels);
  mixed_.reserve(context_.pool.threads(), kBlockTokens * channels);
}

void DeltaNetOp::run(const Batch& batch, const PackedDeltaNet& layer, const HostActivations& qkvz,
                     const HostActivations& gates, HostActivations& out) {
  const int heads = layer.spec.shape.value_heads;
  OCTAVO_CHECK(slot_floats_ > 0 && qkvz.width() == layer.spec.shape.qkvz_width());
  OCTAVO_CHECK(std::ranges::max(batch.spans, {}, &Span::draft_count).draft_count <= max_drafts_);
  out.set_rows(batch.rows());
  context_.pool.for_each(static_cast<int>(batch.spans.size()) * heads, [&](int task, int thread) {
    HeadWork(*this, layer, batch.spans[task / heads], task % heads, thread)
        .run(batch, qkvz, gates, out);
  });
}

}  // namespace octavo::cpu
