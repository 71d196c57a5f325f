#include "backend/gpu/sizes.h"

#include <algorithm>
#include <charconv>
#include <cstdlib>
#include <string_view>

#include "backend/gpu/context.h"
#include "base/arithmetic.h"
#include "base/printable.h"

namespace octavo::gpu {

uint64_t piece_limit_bytes(const DeviceInfo& device) {
  const char* setting = std::getenv("OCTAVO_GPU_BUFFER_LIMIT");
  if (setting == nullptr || *setting == '\0') return device.max_buffer_bytes;
  const std::string_view text = setting;
  uint64_t bytes = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), bytes);
  if (error != std::errc() || end != text.data() + text.size() || bytes == 0) {
    throw_input_error(
        "OCTAVO_GPU_BUFFER_LIMIT is '{}'. Give a number of bytes, such as 1073741824.",
        escape_controls(text));
  }
  return std::min(bytes, device.max_buffer_bytes);
}

DType table_dtype(const QuantizedTensor& table) {
  return table.scales.empty() && size_of(table.dtype) > 1 ? table.dtype : DType::kFloat32;
}

uint64_t matrix_bytes(int rows, int columns, DType dtype) {
  return round_up(rows, kBlock) * (size_of(dtype) * round_up(columns, kBlock) + 2 * sizeof(float));
}

uint64_t layer_page_bytes(const KvCacheShape& shape, DType dtype) {
  const uint64_t head_bytes =
      sizeof(float) + size_of(dtype) * round_up(shape.head_dim, kHeadAlignment);
  return head_bytes * 2 * kPageTokens * shape.kv_heads;
}

uint64_t page_bytes(const KvCacheShape& shape, DType dtype) {
  return shape.layers * layer_page_bytes(shape, dtype) + row_page_bytes(shape);
}

uint64_t layer_slot_bytes(const StateShape& shape) {
  if (shape.layers == 0) return 0;
  const DeltaNetShape& layer = shape.layer;
  const int64_t channels = layer.channels();
  const int64_t floats = int64_t{layer.value_heads} * layer.key_dim * layer.value_dim +
                         (layer.taps - 1 + shape.max_drafts) * channels +
                         shape.max_drafts * (channels + 2 * layer.value_heads);
  return sizeof(float) * round_up<int64_t>(floats, 4);
}

int64_t max_pool_items(const DeviceInfo& device, uint64_t item_bytes) {
  const uint64_t per_piece = piece_limit_bytes(device) / std::max<uint64_t>(item_bytes, 1);
  return static_cast<int64_t>(std::min<uint64_t>(per_piece, INT32_MAX / kPoolPieces)) * kPoolPieces;
}

uint64_t scratch_bytes(const ScratchShape& shape) {
  const int64_t tokens = shape.max_tokens;
  const int64_t pairs = std::min<int64_t>(tokens, kExpertPassTokens) * shape.experts_per_token;
  const int64_t expert_values = pairs * round_up(shape.widest_expert_input, kBlock);
  const int64_t padded_dim = round_up(shape.head_dim, kHeadAlignment);
  const int64_t copies = 2 * int64_t{shape.logit_rows};

  const int64_t inputs =
      std::max(std::max<int64_t>(tokens, shape.logit_rows) * round_up(shape.widest_input, kBlock),
               expert_values);
  const int64_t first =
      std::max({tokens * shape.heads * padded_dim, tokens * shape.delta_qkvz_width, expert_values});
  const int64_t second =
      std::max({(tokens + kMaxSplitSegments) * shape.heads * (padded_dim + kPartialExtra),
                expert_values, copies * shape.vocab_size});
  // The batch, the routing, the sampler's masks and the like.
  constexpr uint64_t kSmallBuffersBytes = 8 << 20;
  return (sizeof(float) + 1) * inputs + sizeof(float) * (first + second) +
         sizeof(uint64_t) * copies * kFoldedLogits + kSmallBuffersBytes;
}

}  // namespace octavo::gpu
