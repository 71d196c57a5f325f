#include "backend/ref/delta_net.h"

#include <algorithm>
#include <cmath>

namespace octavo::ref {
namespace {

Row convolved(const DeltaNetSpec& layer, const std::deque<Row>& recent) {
  const int taps = layer.shape.taps;
  Row out(layer.shape.channels());
  for (size_t channel = 0; channel < out.size(); ++channel) {
    double sum = 0;
    for (int tap = 0; tap < taps; ++tap) {
      sum += double{layer.filters[channel * taps + tap]} * recent[tap][channel];
    }
    out[channel] = static_cast<float>(silu(sum));
  }
  return out;
}

Row with_length(std::span<const float> values, double length) {
  const double factor = length / std::sqrt(dot(values, values) + 1e-6);
  Row out;
  for (const float value : values) out.push_back(static_cast<float>(value * factor));
  return out;
}

double softplus(double x) { return std::max(x, 0.0) + std::log1p(std::exp(-std::abs(x))); }

// The memory fades, and then what it recalls for the key moves towards the value.
void remember(Row& memory, double decay, double rate, const Row& key, float value) {
  const double correction = rate * (value - decay * dot(memory, key));
  for (size_t i = 0; i < key.size(); ++i) {
    memory[i] = static_cast<float>(decay * memory[i] + correction * key[i]);
  }
}

}  // namespace

DeltaNet::State& DeltaNet::state_for(const Batch& batch, int row, const DeltaNetSpec& layer) {
  const DeltaNetShape& shape = layer.shape;
  const Span& span = batch.spans[batch.span_of_row[row]];
  auto& [state, after_drafts] = slots_[{span.state_slot, layer.state_layer}];
  if (row == span.first_row) {
    if (span.first_position == 0) {
      state.recent.assign(shape.taps, Row(shape.channels()));
      state.memories.assign(shape.value_heads,
                            std::vector<Row>(shape.value_dim, Row(shape.key_dim)));
    } else if (span.accepted_drafts > 0) {
      state = after_drafts.at(span.accepted_drafts - 1);
    } else {
      state = slots_.at({span.source_slot, layer.state_layer}).state;
    }
    after_drafts.clear();
  }
  if (row < span.first_row + span.token_count - span.draft_count) return state;
  return after_drafts.emplace_back(after_drafts.empty() ? state : after_drafts.back());
}

Row DeltaNet::apply(const Batch& batch, int row, const DeltaNetSpec& layer, const Row& qkvz,
                    const Row& gates) {
  const DeltaNetShape& shape = layer.shape;
  State& state = state_for(batch, row, layer);
  state.recent.pop_front();
  state.recent.push_back(qkvz);
  const Row mixed = convolved(layer, state.recent);

  Row out;
  for (int head = 0; head < shape.value_heads; ++head) {
    const Row key = with_length(std::span(mixed).subspan(shape.key_at(head), shape.key_dim), 1);
    const Row query = with_length(std::span(mixed).subspan(shape.query_at(head), shape.key_dim),
                                  1 / std::sqrt(shape.key_dim));
    const double decay = std::exp(-std::exp(double{layer.log_decay_rates[head]}) *
                                  softplus(double{gates[head]} + layer.step_biases[head]));
    Row recalled(shape.value_dim);
    for (int i = 0; i < shape.value_dim; ++i) {
      Row& memory = state.memories[head][i];
      remember(memory, decay, sigmoid(gates[shape.value_heads + head]), key,
               mixed[shape.value_at(head) + i]);
      recalled[i] = static_cast<float>(dot(memory, query));
    }
    recalled = normalized(recalled, layer.output_norm);
    for (int i = 0; i < shape.value_dim; ++i) {
      const double gate = activated(layer.output_gate, qkvz[shape.gate_at(head) + i]);
      out.push_back(static_cast<float>(recalled[i] * gate));
    }
  }
  if (const SlotId slot = batch.snapshot_slots[row]; slot != SlotId::kNone) {
    slots_[{slot, layer.state_layer}].state = state;
  }
  return out;
}

}  // namespace octavo::ref
