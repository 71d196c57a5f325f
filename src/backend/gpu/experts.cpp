#include "backend/gpu/experts.h"

#include <algorithm>

#include "base/arithmetic.h"

namespace octavo::gpu {
namespace {

// A thread of `route` takes each choice, and the tiles of a pass must fit along y.
constexpr int kMaxExpertChoices = 128;

const Buffer* room_for_routing(Context& context, const DeviceExperts& layer, int max_pairs) {
  return context.routing.at_least(3 * sizeof(int32_t) * max_pairs +
                                  sizeof(ExpertTile) * (max_pairs + layer.count()));
}

// Chooses the experts of some tokens and lists their tiles. Returns what every product shares.
ProductRows route(Context& context, const DeviceExperts& layer, const DeviceActivations& scores,
                  IndexRange tokens, int max_pairs) {
  const int pairs = tokens.count * layer.choices();
  // A few tokens seldom share an expert, so sorting them would gain less than its launch costs.
  const bool ungrouped = tokens.count <= kFewRows;
  const bool few =
      ungrouped || tokens.count * layer.routing.chosen <= kMostFewRows / 2 * layer.routing.routed;
  const int tile_rows = few ? kFewRows : kBlock;
  const Buffer* routing = room_for_routing(context, layer, max_pairs);
  RouteArgs args = layer.routing;
  args.first_row = tokens.first;
  args.pairs = pairs;
  args.ungrouped = ungrouped ? 1 : 0;
  context.queue.launch(Kernel::kRoute, {tokens.count}, {scores.buffer(), routing}, args);
  if (!ungrouped) {
    context.queue.launch(Kernel::kGroupPairs, {layer.count()}, {routing},
                         GroupArgs{pairs, layer.count(), tile_rows});
  }
  return {.first_token = tokens.first,
          .choices = layer.choices(),
          .count = pairs,
          .max_count = max_pairs,
          .routing = routing,
          .tile_rows = tile_rows,
          .tiles = ungrouped ? pairs : pairs / tile_rows + layer.count()};
}

bool takes_two_launches(const Context& context, const DeviceExperts& layer,
                        const DeviceActivations& in) {
  return in.rows() <= kFewRows &&
         kFewRows * divide_up(in.width(), kPanelRows) <= kMeetingCounters &&
         std::ranges::all_of(layer.banks, [&](const DeviceExperts::Bank& bank) {
           return takes_lone_tokens(context, bank.gate_up) && takes_lone_tokens(context, bank.down);
         });
}

// Two for each bank, of which the last also combines.
void run_in_two_launches(Context& context, const DeviceExperts& layer, const Buffer* in,
                         const Buffer* scores, const CombineArgs& combine, int max_pairs,
                         const Buffer* out) {
  Queue& queue = context.queue;
  const Buffer* results = context.second.floats(max_pairs, combine.width);
  const Buffer* routing = room_for_routing(context, layer, max_pairs);
  RouteArgs route = layer.routing;
  route.pairs = combine.pairs;
  for (const DeviceExperts::Bank& bank : layer.banks) {
    const ExpertRange range = {.pairs = combine.pairs, .first = bank.first, .count = bank.count};
    const Buffer* inner = context.first.floats(max_pairs, bank.gate_up.outputs);
    const Matrix& first = *bank.gate_up.matrix;
    const TokenArgs up =
        token_args(bank.gate_up, {.norm = &layer.norm, .count = combine.pairs, .experts = range});
    queue.launch(Kernel::kExpertsUp, token_grid(up),
                 {first.pieces.front().values.get(), first.row_factors.get(), in,
                  layer.norm.gains.get(), inner, scores, routing},
                 ExpertsUpArgs{up, route});

    const Matrix& second = *bank.down.matrix;
    const ExpertsDownArgs down = {token_args(bank.down, {.count = combine.pairs, .experts = range}),
                                  combine, kBeforeMeeting};
    const Queue::Buffers buffers = {second.pieces.front().values.get(),
                                    second.row_factors.get(),
                                    inner,
                                    nullptr,
                                    results,
                                    routing,
                                    context.counters.get(),
                                    out};
    if (&bank == &layer.banks.back()) {
      queue.launch_with_meeting(Kernel::kExpertsDown, token_grid(down.token), buffers, down);
    } else {
      queue.launch(Kernel::kExpertsDown, token_grid(down.token), buffers, down);
    }
  }
}

}  // namespace

DeviceExperts::DeviceExperts(const ExpertsSpec& spec, const Numerics& numerics,
                             MatrixPacker& packer, Queue& queue)
    : norm(queue, spec.input_norm),
      routing{.routed = spec.routed_count,
              .chosen = spec.chosen,
              .renormalize = spec.renormalize ? 1 : 0,
              .first_expert = spec.first_expert,
              .own_experts = static_cast<int>(spec.routed.size()),
              .has_shared = spec.shared ? 1 : 0} {
  if (choices() > kMaxExpertChoices) {
    throw_input_error("A token has {} experts, but a GPU runs at most {}. Use --device cpu.",
                      choices(), kMaxExpertChoices);
  }
  const auto expert = [&](int index) -> const ExpertSpec& {
    return index < routing.own_experts ? spec.routed[index] : *spec.shared;
  };
  for (int first = 0, end = 0; first < count(); first = end) {
    std::vector<const LinearSpec*> gate_ups;
    std::vector<const LinearSpec*> downs;
    for (; end < count() && Product::alike(expert(first).gate_up, expert(end).gate_up, numerics) &&
           Product::alike(expert(first).down, expert(end).down, numerics);
         ++end) {
      gate_ups.push_back(&expert(end).gate_up);
      downs.push_back(&expert(end).down);
    }
    banks.push_back({.first = first,
                     .count = end - first,
                     .gate_up = Product(gate_ups, numerics, packer, queue),
                     .down = Product(downs, numerics, packer, queue)});
  }
}

void run_experts(Context& context, const DeviceActivations& in, const DeviceActivations& scores,
                 const DeviceExperts& layer, DeviceActivations& out, Epilogue epilogue) {
  out.set_rows(in.rows());
  const int max_pairs = std::min(in.max_rows(), kExpertPassTokens) * layer.choices();
  CombineArgs combine = {.pairs = in.rows() * layer.choices(),
                         .choices = layer.choices(),
                         .width = in.width(),
                         .add_to_out = epilogue == Epilogue::kAddResidual ? 1 : 0};
  if (!layer.banks.empty() && takes_two_launches(context, layer, in)) {
    return run_in_two_launches(context, layer, in.buffer(), scores.buffer(), combine, max_pairs,
                               out.buffer());
  }
  const Buffer* results = context.second.floats(max_pairs, in.width());
  for (int done = 0; done < in.rows(); done += kExpertPassTokens) {
    const int tokens = std::min(in.rows() - done, kExpertPassTokens);
    ProductRows pairs = route(context, layer, scores, {done, tokens}, max_pairs);
    for (const DeviceExperts::Bank& bank : layer.banks) {
      pairs.experts = {.pairs = pairs.count, .first = bank.first, .count = bank.count};
      ProductRows up = pairs;
      up.in = in.buffer();
      up.norm = &layer.norm;
      up.first_row = done;
      up.copies = layer.choices();
      up.out = context.first.floats(max_pairs, bank.gate_up.outputs);
      multiply(context, bank.gate_up, up);
      ProductRows down = pairs;
      down.in = up.out;
      down.out = results;
      multiply(context, bank.down, down);
    }
    combine.first_row = done;
    combine.pairs = pairs.count;
    context.queue.launch(Kernel::kCombine, {tokens, divide_up(in.width(), kLargeGroup)},
                         {pairs.routing, results, out.buffer()}, combine);
  }
}

}  // namespace octavo::gpu
