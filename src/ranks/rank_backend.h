#pragma once

#include <cstdint>
#include <memory>

#include "ops/backend.h"
#include "ranks/rank_group.h"

namespace octavo {

// Makes one rank's shard of a model act as the whole.
//
// - The result that ends a block is a partial sum, so all ranks' are added up.
// - The head's output, which must be as wide as the vocabulary, gets every rank's part on rank 0.
// - On rank 0, `begin_step` and `gather_rows`, with which Model::forward and Model::compute_logits
//   begin, order the other ranks to make the same call. So whatever drives a model drives them all.
std::unique_ptr<Backend> make_rank_backend(std::unique_ptr<Backend> inner, RankGroup& group,
                                           const Architecture& architecture, int max_tokens);

// The memory that this and the wider logits add to a shard's own.
uint64_t rank_backend_bytes(const Architecture& architecture, int max_tokens);

}  // namespace octavo
