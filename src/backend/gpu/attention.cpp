#include "backend/gpu/attention.h"

#include <algorithm>
#include <bit>
#include <numeric>
#include <vector>

#include "backend/gpu/linear.h"
#include "base/arithmetic.h"

namespace octavo::gpu {
namespace {

static_assert(kLargestHead == kMaxHeadDim);

std::vector<float> constants_of(const AttentionSpec& spec) {
  std::vector<float> constants(2 * (spec.head_dim + spec.kv_heads));
  const auto scales = constants.begin() + 2 * spec.head_dim;
  if (spec.query_norm) std::ranges::copy(spec.query_norm->gains, constants.begin());
  if (spec.key_norm) std::ranges::copy(spec.key_norm->gains, constants.begin() + spec.head_dim);
  std::ranges::copy(spec.key_scales, scales);
  std::ranges::copy(spec.value_scales, scales + spec.kv_heads);
  if (const auto& norm = spec.value_norm) {
    constants.insert(constants.end(), norm->gains.begin(), norm->gains.end());
  }
  return constants;
}

std::vector<float> constants_of(const KeyChoiceSpec& spec) {
  std::vector<float> constants;
  for (const auto* part : {&spec.query_norm.gains, &spec.key_norm.gains, &spec.rope.frequencies}) {
    constants.insert(constants.end(), part->begin(), part->end());
  }
  return constants;
}

bool is_lone_projection(const Launch* launch, const DeviceActivations& qkv) {
  if (launch == nullptr || launch->kernel != Kernel::kMultiplyTokenInt8) return false;
  const auto args = launch->arguments_as<TwoProductsArgs>();
  return launch->buffers[kTokenOut] == qkv.buffer() && args.side_groups == 0 &&
         args.main.product.gate == kNoActivation;
}

}  // namespace

DeviceAttention::DeviceAttention(const AttentionSpec& stated, const Numerics& numerics,
                                 Queue& queue)
    : cache_layer(stated.cache_layer), stores(stated.stores()) {
  const AttentionSpec spec = numerics.fitted_to_cache(stated);
  args = {.shape = {.heads = spec.heads,
                    .kv_heads = spec.kv_heads,
                    .head_dim = spec.head_dim,
                    .padded_dim = round_up(spec.head_dim, kHeadAlignment),
                    .format = static_cast<int>(numerics.kv_cache),
                    .gated = spec.gated ? 1 : 0,
                    .qkv_width = spec.qkv_width(),
                    .window = spec.window},
          .has_query_norm = spec.query_norm ? 1 : 0,
          .has_key_norm = spec.key_norm ? 1 : 0,
          .query_epsilon = spec.query_norm ? spec.query_norm->epsilon : 0,
          .key_epsilon = spec.key_norm ? spec.key_norm->epsilon : 0,
          .has_value_norm = spec.value_norm ? 1 : 0,
          .value_epsilon = spec.value_norm ? spec.value_norm->epsilon : 0,
          .values_are_keys = spec.values_are_keys ? 1 : 0,
          .query_growth = spec.query_growth,
          .growth_period = spec.growth_period};
  OCTAVO_CHECK(args.shape.padded_dim <= kLargestHead && numerics.kv_cache != DType::kBFloat16);
  constants = queue.store(constants_of(spec));
  if (!spec.key_choice) return;
  const KeyChoiceSpec& own = *spec.key_choice;
  choice = {.kept = {.column = own.cache_column, .width = own.head_dim},
            .heads = own.heads,
            .block_tokens = own.block_tokens,
            .chosen_blocks = own.chosen_blocks,
            .rotary_pairs = static_cast<int>(own.rope.frequencies.size()),
            .rope_gain = own.rope.gain,
            .query_epsilon = own.query_norm.epsilon,
            .key_epsilon = own.key_norm.epsilon};
  choice_constants = queue.store(constants_of(own));
}

// Its room grows with the context, a few times in all.
void AttentionOp::choose_keys(const Batch& batch, const DeviceAttention& layer, const Cache& cache,
                              const DeviceActivations& in) {
  constexpr int kPassRows = 32;
  Queue& queue = context_.queue;
  batch_.set(batch);
  ChoiceArgs args = layer.choice;
  const int size = args.kept.width;
  const int blocks = static_cast<int>(
      std::bit_ceil<uint32_t>((std::ranges::max(batch.positions) + 1) / args.block_tokens));
  args.words = choice_words_ = divide_up(blocks, 32);
  args.kept = cache.keep(queue, batch_, in, {args.heads * size, size}, args.kept.column);
  choices_ = choice_room_.floats(in.max_rows(), args.words);
  const Buffer* queries = context_.first.floats(in.max_rows(), args.heads * size);
  const Buffer* scores = context_.second.floats(kPassRows, 32 * args.words);

  queue.launch(Kernel::kPlaceChoiceHeads, {in.rows(), args.heads + 1},
               {batch_.buffer(), in.buffer(), layer.choice_constants.get(), queries}, args,
               cache.row_pieces());
  for (; args.first_row < in.rows(); args.first_row += kPassRows) {
    const int rows = std::min(kPassRows, in.rows() - args.first_row);
    queue.launch(Kernel::kScoreBlocks, {rows, divide_up(blocks, kMediumGroup)},
                 {batch_.buffer(), queries, scores}, args, cache.row_pieces());
    queue.launch(Kernel::kChooseBlocks, {rows}, {batch_.buffer(), scores, choices_}, args);
  }
}

// The room for split rows grows with the context, a few times in all.
const Buffer* AttentionOp::room_for_partials(const HeadShape& shape, const DeviceActivations& out) {
  const int for_split_rows =
      std::min<int>(std::bit_ceil<uint32_t>(batch_.partials() - out.rows()), kMaxSplitSegments);
  return context_.second.floats(out.max_rows() + for_split_rows,
                                shape.heads * (shape.padded_dim + kPartialExtra));
}

void AttentionOp::run(const Batch& batch, const DeviceAttention& layer, const Cache& cache,
                      const DeviceActivations& angles, const DeviceActivations& qkv,
                      DeviceActivations& out) {
  const HeadShape& shape = layer.args.shape;
  out.set_rows(batch.rows());
  batch_.set(batch);
  const Buffer* queries = context_.first.floats(out.max_rows(), shape.heads * shape.padded_dim);
  const Buffer* partials = room_for_partials(shape, out);
  store_heads(layer, cache, angles, qkv, batch.rows(), queries);

  // While a device has room for it, each query and segment gets a work-group, and no launch
  // follows. Beyond that the queries of a KV head share what they read.
  constexpr int kMostLoneQueries = 512;
  const auto& [split, whole] = batch_.tiles();
  const bool are_lone =
      whole.count == 0 && out.rows() * shape.heads * split.segments <= kMostLoneQueries;
  const bool chooses = layer.choice.heads > 0;
  const Queue::Buffers buffers = {batch_.buffer(),
                                  queries,
                                  partials,
                                  chooses ? choices_ : nullptr,
                                  qkv.buffer(),
                                  out.buffer(),
                                  context_.counters.get()};
  const std::span<const Memory> pool = cache.heads().pieces(layer.cache_layer);
  for (const DeviceBatch::Tiles& tiles : batch_.tiles()) {
    const int group_queries = are_lone ? 1 : kGroupQueries;
    const int blocks = divide_up(tiles.most_rows * (shape.heads / shape.kv_heads), group_queries);
    const Grid grid = {tiles.count * blocks, shape.kv_heads, std::max(tiles.segments, 1)};
    const AttendArgs args = {.shape = shape,
                             .pool = cache.heads().shape(),
                             .tiles_at = tiles.at,
                             .split = tiles.segments > 0 ? 1 : 0,
                             .query_blocks = blocks,
                             .group_queries = group_queries,
                             .block_tokens = layer.choice.block_tokens,
                             .choice_words = chooses ? choice_words_ : 0,
                             .phase = kBeforeMeeting};
    if (are_lone)
      return context_.queue.launch_with_meeting(Kernel::kAttend, grid, buffers, args, pool);
    context_.queue.launch(Kernel::kAttend, grid, buffers, args, pool);
  }
  context_.queue.launch(Kernel::kFinishAttention, {out.rows(), shape.heads},
                        {batch_.buffer(), partials, qkv.buffer(), out.buffer()}, shape);
}

// A lone token's projection, if that came just before, does it in the same launch.
void AttentionOp::store_heads(const DeviceAttention& layer, const Cache& cache,
                              const DeviceActivations& angles, const DeviceActivations& qkv,
                              int rows, const Buffer* queries) {
  Queue& queue = context_.queue;
  const std::span<const Memory> pool = cache.heads().pieces(layer.cache_layer);
  StoreHeadsArgs args = layer.args;
  args.pool = cache.heads().shape();
  args.rotary_pairs = angles.width() / 2;
  const HeadShape& shape = args.shape;
  const int heads = shape.heads + (layer.stores ? 2 * shape.kv_heads : 0);
  const bool has_own_rows = args.values_are_keys == 0 && shape.head_dim % kPanelRows == 0;
  if (!has_own_rows || !is_lone_projection(queue.last_launch(), qkv)) {
    return queue.launch(
        Kernel::kStoreHeads, {rows, heads},
        {batch_.buffer(), qkv.buffer(), angles.buffer(), layer.constants.get(), queries}, args,
        pool);
  }
  const Launch product = queue.take_last_launch();
  TokenArgs token = product.arguments_as<TwoProductsArgs>().main;
  token.panels = std::gcd(token.panels, shape.head_dim / kPanelRows);
  const auto& own = product.buffers;
  queue.launch_with_meeting(
      Kernel::kProjectHeads, token_grid(token),
      {own[kTokenWeights], own[kTokenFactors], own[kTokenIn], own[kTokenGains], own[kTokenOut],
       context_.counters.get(), batch_.buffer(), angles.buffer(), layer.constants.get(), queries},
      ProjectHeadsArgs{token, args}, pool);
}

}  // namespace octavo::gpu
