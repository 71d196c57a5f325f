#include "backend/gpu/cache.h"

#include "backend/gpu/sizes.h"
#include "base/arithmetic.h"

namespace octavo::gpu {

Cache::Cache(Queue& queue, const KvCacheShape& shape, DType dtype, int pages)
    : windowed_(shape.window > 0),
      heads_(queue, shape.layers, pages, layer_page_bytes(shape, dtype), "KV pages"),
      rows_(queue, shape.row_floats > 0 ? 1 : 0, pages, row_page_bytes(shape), "KV pages") {}

KeptRows Cache::keep(Queue& queue, const DeviceBatch& batch, const DeviceActivations& in,
                     IndexRange columns, int cache_column) const {
  const KeptRows kept = {.pool = rows_.shape(),
                         .windowed = windowed_ ? 1 : 0,
                         .column = cache_column,
                         .width = columns.count};
  queue.launch(Kernel::kKeepRows, {in.rows(), divide_up(columns.count, kMediumGroup)},
               {batch.buffer(), in.buffer()}, KeepArgs{kept, in.width(), columns.first},
               row_pieces());
  return kept;
}

}  // namespace octavo::gpu
