// An integer matrix times the FP32 rows of sequences' first tokens. Along x are the matrix's panels,
// along y the first tokens, and along z a token's choices of experts. It runs between quantizing
// and the product, and tells that to leave these rows out.
//
// Order: a thread adds up every kMediumGroup-th unit, and the threads are added first to last.

FUNCTION void widen_int4_unit(GLOBAL const uint4* weights, struct MatrixPiece piece, int row,
                              int unit, float* out) {
  uint4 loaded;
  const float scale = load_int4_unit(weights, piece, row, unit, &loaded);
  const u32 words[4] = {loaded.x, loaded.y, loaded.z, loaded.w};
  UNROLL for (int i = 0; i < 4; ++i) widen_int8(words[i], out + 4 * i);
  UNROLL for (int i = 0; i < kUnit; ++i) out[i] *= scale;
}

KERNEL(kMediumGroup)
multiply_unrounded(GLOBAL const uint4* weights, GLOBAL const float* row_factors,
                   GLOBAL const float* in, GLOBAL const float* gains, GLOBAL const int* first_rows,
                   GLOBAL const int* routing, GLOBAL float* in_scales, GLOBAL float* out,
                   GLOBAL const int* order, struct UnroundedArgs args) {
  LOCAL_ARRAY float room[kMediumGroup + kFanIn];
  LOCAL_ARRAY float staged[kMediumGroup * kStagedUnit];
  const int at = (first_rows[GROUP_Y] - args.first_token) * args.choices + GROUP_Z;
  const bool in_pass = at >= 0 && at < args.product.rows;
  const int expert = in_pass ? expert_in_range(routing, args.product.experts, at) : -1;
  const int panel_row = GROUP_X * kPanelRows;
  const struct Share share = {panel_row, expert * args.product.matrix_rows + panel_row, at, 1};
  if (expert < 0 || !piece_holds(args.product.piece, share.matrix_row)) return;
  GLOBAL const float* row =
      in + (size_t)(args.input.first_row + at / args.input.copies) * args.input.width;
  const float factor = source_factor(row, args.input, room);
  GLOBAL const uint4* panel = weights + first_unit_of(args.product.piece, share.matrix_row);
  const int units = args.input.padded_width / kUnit;

  float sums[kPanelRows] = {0.0f};
  for (int first = 0; first < units; first += kMediumGroup) {
    const int count = min(units - first, (int)kMediumGroup);
    stage_ordered_units(row, gains, factor, order, expert, args.input, first, count, staged);
    BARRIER();
    if (THREAD < count) {
      float values[kUnit];
      staged_unit(staged, args.input, values);
      UNROLL for (int r = 0; r < kPanelRows; ++r) {
        float codes[kUnit];
        if (args.product.piece.format == kFormatInt8) {
          load_cached_unit(panel, (first + THREAD) * kPanelRows + r, kFormatInt8, codes);
        } else {
          widen_int4_unit(weights, args.product.piece, share.matrix_row + r, first + THREAD, codes);
        }
        UNROLL for (int i = 0; i < kUnit; ++i) sums[r] = fma(values[i], codes[i], sums[r]);
      }
    }
    BARRIER();
  }

  UNROLL for (int r = 0; r < kPanelRows; ++r) staged[THREAD * kStagedUnit + r] = sums[r];
  BARRIER();
  if (THREAD < kPanelPairs) {
    float even = 0.0f;
    float odd = 0.0f;
    for (int i = 0; i < kMediumGroup; ++i) {
      even += staged[i * kStagedUnit + 2 * THREAD];
      odd += staged[i * kStagedUnit + 2 * THREAD + 1];
    }
    finish_pair(row_factors, out, args.product, share, 2 * THREAD, at, 1.0f, even, odd);
  }
  if (GROUP_X == 0 && THREAD == 0) in_scales[at] = -1.0f;
  REJOIN();
}
