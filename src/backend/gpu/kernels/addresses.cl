// Where things are in the layouts of layout.h.

FUNCTION bool piece_holds(struct MatrixPiece piece, int row) {
  return row >= piece.first_row && row < piece.first_row + piece.rows;
}

// A row's next unit is kPanelRows units further on.
FUNCTION size_t first_unit_of(struct MatrixPiece piece, int row) {
  const int own = row - piece.first_row;
  return (size_t)(own - own % kPanelRows) * (piece.columns / kUnit) + own % kPanelRows;
}

FUNCTION GLOBAL const struct BatchRow* batch_row(GLOBAL const int* batch, int row) {
  return (GLOBAL const struct BatchRow*)batch + row;
}

FUNCTION GLOBAL const int* pages_of(GLOBAL const int* batch, GLOBAL const struct BatchRow* row,
                                    bool windowed) {
  return batch + (windowed ? row->window_pages_at : row->pages_at);
}

FUNCTION int first_visible(struct HeadShape shape, int position) {
  return shape.window > 0 ? max(position + 1 - shape.window, 0) : 0;
}

// Which expert of the range a row of pairs is for, or -1. A dense layer is expert 0.
FUNCTION int expert_in_range(GLOBAL const int* routing, struct ExpertRange range, int pair) {
  if (range.pairs == 0) return 0;
  const int expert = routing[pair] - range.first;
  return expert >= 0 && expert < range.count ? expert : -1;
}

FUNCTION int order_at(int pairs) { return 2 * pairs; }

FUNCTION int expert_tiles_at(int pairs) { return 3 * pairs; }

// OpenCL 1.2 cannot keep the addresses of buffers in memory, so each piece is a parameter.
#define POOL_PARAMETERS                                                                          \
  GLOBAL u8 *piece0, GLOBAL u8 *piece1, GLOBAL u8 *piece2, GLOBAL u8 *piece3, GLOBAL u8 *piece4, \
      GLOBAL u8 *piece5, GLOBAL u8 *piece6, GLOBAL u8 *piece7
#define POOL piece0, piece1, piece2, piece3, piece4, piece5, piece6, piece7

FUNCTION GLOBAL u8* pool_item(POOL_PARAMETERS, struct PoolShape pool, int item) {
  if (item < pool.items_per_piece) return piece0 + (size_t)item * pool.item_bytes;
  const int piece = item / pool.items_per_piece;
  GLOBAL u8* start = piece == 1   ? piece1
                     : piece == 2 ? piece2
                     : piece == 3 ? piece3
                     : piece == 4 ? piece4
                     : piece == 5 ? piece5
                     : piece == 6 ? piece6
                                  : piece7;
  return start + (size_t)(item % pool.items_per_piece) * pool.item_bytes;
}

// A KV head's part of a page starts with its scales.
FUNCTION GLOBAL float* head_page(POOL_PARAMETERS, struct PoolShape pool, struct HeadShape shape,
                                 int page, int kv_head) {
  return (GLOBAL float*)(pool_item(POOL, pool, page) +
                         kv_head * (pool.item_bytes / shape.kv_heads));
}

FUNCTION GLOBAL float* kept_row(POOL_PARAMETERS, struct KeptRows kept, GLOBAL const int* batch, int row,
                                int position) {
  const int page = pages_of(batch, batch_row(batch, row), kept.windowed)[position / kPageKeys];
  return (GLOBAL float*)pool_item(POOL, kept.pool, page) + kept.column * kPageKeys +
         position % kPageKeys * kept.width;
}

FUNCTION GLOBAL uint4* keys_of(GLOBAL float* page) { return (GLOBAL uint4*)(page + 2 * kPageKeys); }

FUNCTION GLOBAL uint4* values_of(GLOBAL float* page, struct HeadShape shape) {
  return keys_of(page) + kPageKeys * shape.padded_dim * format_bytes(shape.format) / 16;
}

FUNCTION size_t partial_at(struct HeadShape shape, int partial, int head) {
  return ((size_t)partial * shape.heads + head) * (shape.padded_dim + kPartialExtra);
}
