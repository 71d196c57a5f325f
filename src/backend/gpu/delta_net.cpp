#include "backend/gpu/delta_net.h"

#include <algorithm>
#include <cmath>
#include <vector>

#include "backend/gpu/sizes.h"
#include "base/arithmetic.h"

namespace octavo::gpu {
namespace {

std::vector<float> constants_of(const DeltaNetSpec& spec) {
  std::vector<float> constants;
  for (int tap = 0; tap < spec.shape.taps; ++tap) {
    for (int channel = 0; channel < spec.shape.channels(); ++channel) {
      constants.push_back(spec.filters[channel * spec.shape.taps + tap]);
    }
  }
  for (const float logarithm : spec.log_decay_rates) constants.push_back(std::exp(logarithm));
  constants.insert(constants.end(), spec.step_biases.begin(), spec.step_biases.end());
  constants.insert(constants.end(), spec.output_norm.gains.begin(), spec.output_norm.gains.end());
  return constants;
}

bool is_plain_decode(const Batch& batch) {
  const auto is_one_token = [](const Span& span) {
    return span.token_count == 1 && span.draft_count == 0 && span.accepted_drafts == 0;
  };
  return std::ranges::all_of(batch.spans, is_one_token) &&
         std::ranges::all_of(batch.snapshot_slots,
                             [](SlotId slot) { return static_cast<int>(slot) < 0; });
}

}  // namespace

DeviceDeltaNet::DeviceDeltaNet(const DeltaNetSpec& spec, Queue& queue)
    : state_layer(spec.state_layer),
      shape(spec.shape),
      epsilon(spec.output_norm.epsilon),
      output_gate(spec.output_gate) {
  if (shape.key_dim > kLargestDeltaKey) {
    throw_input_error("linear_key_head_dim is {}, but a GPU runs at most {}. Use --device cpu.",
                      shape.key_dim, kLargestDeltaKey);
  }
  constants = queue.store(constants_of(spec));
}

void DeltaNetOp::allocate(const StateShape& shape, int slots) {
  slots_ = {};
  slots_ = Pool(context_.queue, shape.layers, slots, layer_slot_bytes(shape), "state slots");
  max_drafts_ = shape.max_drafts;
}

void DeltaNetOp::run(const Batch& batch, const DeviceDeltaNet& layer, const DeviceActivations& qkvz,
                     const DeviceActivations& gates, DeviceActivations& out) {
  const DeltaNetShape& shape = layer.shape;
  const int rows = batch.rows();
  const int spans = static_cast<int>(batch.spans.size());
  const int mixed_width = shape.channels() + 2 * shape.value_heads;
  for (const Span& span : batch.spans) OCTAVO_CHECK(span.draft_count <= max_drafts_);
  out.set_rows(rows);
  const Buffer* mixed = context_.first.floats(out.max_rows(), mixed_width);
  batch_.set(batch);
  const Buffer* words = batch_.buffer();
  const Buffer* constants = layer.constants.get();
  const std::span<const Memory> pool = slots_.pieces(layer.state_layer);
  const DeltaArgs args = {.pool = slots_.shape(),
                          .spans_at = batch_.spans_at(),
                          .key_heads = shape.key_heads,
                          .value_heads = shape.value_heads,
                          .key_dim = shape.key_dim,
                          .value_dim = shape.value_dim,
                          .taps = shape.taps,
                          .max_drafts = max_drafts_,
                          .epsilon = layer.epsilon,
                          .output_gate = static_cast<int>(layer.output_gate)};

  Queue& queue = context_.queue;
  const Grid columns = {spans, shape.value_heads, divide_up(shape.value_dim, kDeltaColumns)};
  if (is_plain_decode(batch) && spans * shape.key_heads <= kMeetingCounters) {
    return queue.launch_with_meeting(
        Kernel::kDeltaStep, columns,
        {words, qkvz.buffer(), gates.buffer(), constants, out.buffer(), context_.counters.get()},
        args, pool);
  }
  queue.launch(Kernel::kDeltaMix, {rows, 2 * shape.key_heads + shape.value_heads},
               {words, qkvz.buffer(), gates.buffer(), constants, mixed}, args, pool);
  queue.launch(Kernel::kDeltaRecur, columns, {words, mixed, out.buffer()}, args, pool);
  queue.launch(Kernel::kDeltaKeep, {spans, divide_up(mixed_width, kSmallGroup)},
               {words, qkvz.buffer(), mixed}, args, pool);
  queue.launch(Kernel::kDeltaFinish, {rows, shape.value_heads},
               {qkvz.buffer(), constants, out.buffer()}, args);
}

}  // namespace octavo::gpu
