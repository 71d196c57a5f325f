// The loop of every int4 kernel. Its file first defines OCTAVO_INT4_TARGET, and `Unpacked`: one
// block of Unpacked::kRows rows, which stays in registers while the tokens pass.

template <bool kRotated>
OCTAVO_INT4_TARGET inline void add_block(const Int4Tile& tile, const uint8_t* notes,
                                         const uint8_t* codes, int block) {
  constexpr int kPrefetchBytes = 1024;
  constexpr int kLineBytes = 64;
#pragma GCC unroll 9
  for (int line = 0; line <= kInt4BlockBytes; line += kLineBytes) {
    __builtin_prefetch(codes + kPrefetchBytes + line);
  }
  const auto* scales = reinterpret_cast<const float*>(notes);
  if (!kRotated) notes += sizeof(float) * kGroupRows;
  const Int4Input* const first = tile.inputs + block;
  const ptrdiff_t stride = tile.input_stride;
  float* const all_sums = tile.sums;
  const float* const end = all_sums + tile.token_count * kGroupRows;
  for (int row = 0; row < kGroupRows; row += Unpacked::kRows) {
    Unpacked weights;
    weights.template read<kRotated>(codes + row * kQuadColumns, notes + row, scales + row);
    const Int4Input* input = first;
    for (float* sums = all_sums; sums != end; sums += kGroupRows, input += stride) {
      weights.add_product(*input, sums + row);
    }
  }
}

template <bool kRotated>
OCTAVO_INT4_TARGET __attribute__((flatten)) void walk(const Int4Format format,
                                                      std::span<const Int4Tile> tiles) {
  for (const Int4Tile& tile : tiles) std::fill_n(tile.sums, tile.token_count * kGroupRows, 0.0F);
  ptrdiff_t at = sizeof(float) * kGroupRows;
  for (int column = 0; column < format.columns;) {
    const ptrdiff_t notes_at = at;
    at += kGroupRows * format.note_bytes();
    for (const int end = std::min(column + format.group_columns, format.columns); column < end;
         column += kInt4BlockColumns, at += kInt4BlockBytes) {
      for (const Int4Tile& tile : tiles) {
        const auto* group = reinterpret_cast<const uint8_t*>(tile.group);
        add_block<kRotated>(tile, group + notes_at, group + at, column / kInt4BlockColumns);
      }
    }
  }
  for (const Int4Tile& tile : tiles) {
    const auto* scales = reinterpret_cast<const float*>(tile.group);
    for (int token = 0; token < tile.token_count; ++token) {
      for (int row = 0; row < kGroupRows; ++row) tile.sums[token * kGroupRows + row] *= scales[row];
    }
  }
}

inline void walk_any(const Int4Format& format, std::span<const Int4Tile> tiles) {
  if (format.rotated) return walk<true>(format, tiles);
  walk<false>(format, tiles);
}
