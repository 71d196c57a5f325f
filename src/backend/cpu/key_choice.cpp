#include "backend/cpu/key_choice.h"

#include <algorithm>
#include <bit>
#include <functional>

#include "ops/rope_angles.h"

namespace octavo::cpu {

std::span<float> KeyChoice::Work::key_at(int row, int position) const {
  const PageId page = batch.page_at(batch.span_at(row), position, /*windowed=*/false);
  return cache.row(page, position, spec.cache_column, spec.head_dim);
}

void KeyChoice::choose(const Batch& batch, const KeyChoiceSpec& spec, const HostActivations& in,
                       const KvCache& cache) {
  const int threads = context_.pool.threads();
  const auto blocks = static_cast<int>(
      std::bit_ceil<unsigned>(spec.blocks_up_to(std::ranges::max(batch.positions))));
  bits_.reserve(in.max_rows(), divide_up(blocks, 32));
  angles_.reserve(threads, spec.head_dim);
  queries_.reserve(threads, spec.key_at());
  ranks_.reserve(threads, blocks);

  const Work work = {batch, spec, in, cache};
  for (int row = 0; row < batch.rows(); ++row) {
    std::ranges::copy(in.row(row).subspan(spec.key_at()),
                      work.key_at(row, batch.positions[row]).begin());
  }
  context_.pool.for_each(batch.rows(),
                         [&](int row, int thread) { finish_block(work, row, thread); });
  context_.pool.for_each(batch.rows(), [&](int row, int thread) { choose_for(work, row, thread); });
}

void KeyChoice::place(std::span<const float> heads, const RmsNorm& norm, const RopeSpec& rope,
                      int position, int thread, float* out) const {
  const std::span<float> angles = angles_.row(thread).first(2 * rope.frequencies.size());
  fill_rope_angles(rope, position, 0, angles);
  const size_t size = norm.gains.size();
  for (size_t at = 0; at < heads.size(); at += size) {
    context_.vectors.rms_norm(heads.subspan(at, size), norm.gains.data(), norm.epsilon, out + at);
    context_.vectors.rope({out + at, size}, angles, 1, out + at);
  }
}

void KeyChoice::finish_block(const Work& work, int row, int thread) const {
  const KeyChoiceSpec& spec = work.spec;
  const int last = work.batch.positions[row];
  const int first = last + 1 - spec.block_tokens;
  if ((last + 1) % spec.block_tokens != 0) return;
  const std::span<float> key = work.key_at(row, last);
  for (int position = first; position < last; ++position) {
    context_.vectors.map_values({.in = work.key_at(row, position), .out = key.data(), .kept = 1});
  }
  context_.vectors.scale(key, 1 / static_cast<float>(spec.block_tokens), key.data());
  place(key, spec.key_norm, spec.rope, first, thread, key.data());
}

void KeyChoice::choose_for(const Work& work, int row, int thread) const {
  const KeyChoiceSpec& spec = work.spec;
  const int position = work.batch.positions[row];
  const int blocks = spec.blocks_up_to(position);
  const bool sees_all = blocks <= spec.chosen_blocks;
  uint32_t* bits = bits_.data(row);
  std::fill_n(bits, divide_up(blocks, 32), sees_all ? ~0U : 0U);
  if (sees_all) return;

  float* queries = queries_.data(thread);
  place(work.in.row(row).first(spec.key_at()), spec.query_norm, spec.rope, position, thread,
        queries);
  // A score is not negative, so its bits have its order. The low half puts earlier blocks first.
  const std::span<uint64_t> ranks = ranks_.row(thread).first(blocks);
  for (int block = 0; block < blocks; ++block) {
    const std::span<const float> key = work.key_at(row, (block + 1) * spec.block_tokens - 1);
    float score = 0;
    for (int head = 0; head < spec.heads; ++head) {
      score += std::max(0.0F, context_.vectors.dot(key, queries + head * spec.head_dim));
    }
    ranks[block] = uint64_t{std::bit_cast<uint32_t>(score)} << 32 | ~static_cast<uint32_t>(block);
  }
  std::ranges::nth_element(ranks, ranks.begin() + spec.chosen_blocks, std::greater());
  for (const uint64_t rank : ranks.first(spec.chosen_blocks)) {
    const uint32_t block = ~static_cast<uint32_t>(rank);
    bits[block / 32] |= 1U << block % 32;
  }
}

}  // namespace octavo::cpu
