#include "backend/gpu/attention.h"

#include <algorithm>
#include <bit>
#include <vector>

#include "backend/gpu/sizes.h"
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
  return constants;
}

}  // namespace

DeviceAttention::DeviceAttention(const AttentionSpec& stated, const Numerics& numerics,
                                 Queue& queue)
    : cache_layer(stated.cache_layer) {
  const AttentionSpec spec = numerics.fitted_to_cache(stated);
  args = {.shape = {.heads = spec.heads,
                    .kv_heads = spec.kv_heads,
                    .head_dim = spec.head_dim,
                    .padded_dim = round_up(spec.head_dim, kHeadAlignment),
                    .format = static_cast<int>(numerics.kv_cache),
                    .gated = spec.gated ? 1 : 0},
          .has_query_norm = spec.query_norm ? 1 : 0,
          .has_key_norm = spec.key_norm ? 1 : 0,
          .query_epsilon = spec.query_norm ? spec.query_norm->epsilon : 0,
          .key_epsilon = spec.key_norm ? spec.key_norm->epsilon : 0};
  OCTAVO_CHECK(args.shape.padded_dim <= kLargestHead && numerics.kv_cache != DType::kBFloat16);
  constants = queue.store(constants_of(spec));
}

void AttentionOp::allocate(const KvCacheShape& shape, DType dtype, int pages) {
  pages_ = {};
  pages_ = Pool(context_.queue, shape.layers, pages, layer_page_bytes(shape, dtype), "KV pages");
}

// The room for split rows grows with the context, a few times in all.
const Buffer* AttentionOp::room_for_partials(const HeadShape& shape, const DeviceActivations& out) {
  const int for_split_rows =
      std::min<int>(std::bit_ceil<uint32_t>(batch_.partials() - out.rows()), kMaxSplitSegments);
  return context_.second.floats(out.max_rows() + for_split_rows,
                                shape.heads * (shape.padded_dim + kPartialExtra));
}

void AttentionOp::run(const Batch& batch, const DeviceAttention& layer,
                      const DeviceActivations& angles, const DeviceActivations& qkv,
                      DeviceActivations& out) {
  const HeadShape& shape = layer.args.shape;
  out.set_rows(batch.rows());
  batch_.set(batch);
  const Buffer* queries = context_.first.floats(out.max_rows(), shape.heads * shape.padded_dim);
  const Buffer* partials = room_for_partials(shape, out);
  const Buffer* words = batch_.buffer();
  const std::span<const Memory> pool = pages_.pieces(layer.cache_layer);

  StoreHeadsArgs store = layer.args;
  store.pool = pages_.shape();
  store.rotary_pairs = angles.width() / 2;
  context_.queue.launch(Kernel::kStoreHeads, {out.rows(), shape.heads + 2 * shape.kv_heads},
                        {words, qkv.buffer(), angles.buffer(), layer.constants.get(), queries},
                        store, pool);
  for (const DeviceBatch::Tiles& tiles : batch_.tiles()) {
    const int blocks = divide_up(tiles.most_rows * (shape.heads / shape.kv_heads), kGroupQueries);
    context_.queue.launch(Kernel::kAttend,
                          {tiles.count * blocks, shape.kv_heads, std::max(tiles.segments, 1)},
                          {words, queries, partials},
                          AttendArgs{.shape = shape,
                                     .pool = pages_.shape(),
                                     .tiles_at = tiles.at,
                                     .split = tiles.segments > 0 ? 1 : 0,
                                     .query_blocks = blocks},
                          pool);
  }
  context_.queue.launch(Kernel::kFinishAttention, {out.rows(), shape.heads},
                        {words, partials, qkv.buffer(), out.buffer()}, shape);
}

}  // namespace octavo::gpu
