// What a model takes on a GPU, for planning before a device is opened.
#pragma once

#include <cstdint>

#include "backend/gpu/device.h"
#include "ops/backend.h"
#include "ops/numerics.h"

namespace octavo::gpu {

// The largest piece of a matrix or a pool: the device's largest buffer, or the bytes in
// OCTAVO_GPU_BUFFER_LIMIT if they are fewer.
uint64_t piece_limit_bytes(const DeviceInfo& device);

// The format in which an embedding, or the rows that rescore a head, keep their exact values. A
// head that is tied to the embedding shares that table, unless ranks split it.
DType table_dtype(const QuantizedTensor& table);
uint64_t matrix_bytes(int rows, int columns, DType dtype);

// Of the other values that a cache keeps for a page.
inline uint64_t row_page_bytes(const KvCacheShape& shape) {
  return sizeof(float) * kPageTokens * shape.row_floats;
}
uint64_t page_bytes(const KvCacheShape& shape, DType dtype);
// Both for one layer.
uint64_t layer_page_bytes(const KvCacheShape& shape, DType dtype);
uint64_t layer_slot_bytes(const StateShape& shape);
// The most pages or slots that a pool can have, from the bytes of one in one layer.
int64_t max_pool_items(const DeviceInfo& device, uint64_t item_bytes);

// One rank's largest sizes. Those of blocks that the model lacks are 0.
struct ScratchShape {
  int max_tokens = 0;
  int widest_input = 0;
  int heads = 0;
  int head_dim = 0;
  int delta_qkvz_width = 0;
  // With the shared expert.
  int experts_per_token = 0;
  // The larger of an expert's input and its inner width.
  int widest_expert_input = 0;
  int logit_rows = 0;
  int vocab_size = 0;
};

// A bound on the working memory that the back end allocates in its first steps.
uint64_t scratch_bytes(const ScratchShape& shape);

}  // namespace octavo::gpu
