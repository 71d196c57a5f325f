// The largest logits of each row, and the head's second look at them.

// Candidates order logits by value, and equal ones by the lower token. A key of 0 means none.
FUNCTION u64 candidate(float logit, int token) { return (u64)rank_key(logit) << 32 | ~(u32)token; }

FUNCTION u32 key_of(u64 candidate) { return (u32)(candidate >> 32); }

FUNCTION int token_of(u64 candidate) { return (int)~(u32)candidate; }

FUNCTION u64 best_logit(GLOBAL const float* logits, int width, int start, int stride) {
  u64 best = 0;
  UNROLL_BY_4 for (int token = start; token < width; token += stride) {
    best = max(best, candidate(logits[token], token));
  }
  return best;
}

// Many work-groups, along x, read a row, so that find_largest has little left to read.
KERNEL(kLargeGroup)
fold_logits(GLOBAL const float* logits, GLOBAL u64* folded, struct WidthArgs args) {
  const int start = GROUP_X * kLargeGroup + THREAD;
  folded[(size_t)GROUP_Y * kFoldedLogits + start] =
      best_logit(logits + (size_t)GROUP_Y * args.width, args.width, start, kFoldedLogits);
}

// Each thread takes every stride-th logit. The best kTopCount of all lie with the threads whose own
// best are best, so their logits are shared out again, until each thread has one.
KERNEL(kLargeGroup)
find_largest(GLOBAL const float* logits, GLOBAL const u64* folded, GLOBAL u64* top,
             struct WidthArgs args) {
  LOCAL_ARRAY u64 bests[kLargeGroup];
  LOCAL_ARRAY u64 leaders[kTopCount];
  const int heirs = kLargeGroup / kTopCount;
  int start = THREAD;
  for (int stride = kLargeGroup; stride == kLargeGroup || stride / heirs < args.width;
       stride *= heirs) {
    // Even the threads without a logit differ, so no two get one rank.
    u64 best = THREAD;
    if (stride > kFoldedLogits) {
      GLOBAL const float* row = logits + (size_t)GROUP_X * args.width;
      best = max(best, best_logit(row, args.width, start, stride));
    } else {
      UNROLL_BY_4 for (int i = start; i < min(args.width, (int)kFoldedLogits); i += stride) {
        best = max(best, folded[(size_t)GROUP_X * kFoldedLogits + i]);
      }
    }
    bests[THREAD] = best;
    BARRIER();
    int rank = 0;
    for (int i = 0; i < kLargeGroup; ++i) rank += bests[i] > best ? 1 : 0;
    if (rank < kTopCount) leaders[rank] = best;
    BARRIER();
    const u64 leader = leaders[THREAD / heirs];
    start = key_of(leader) == 0 ? args.width : token_of(leader) % stride + THREAD % heirs * stride;
  }
  if (THREAD < kTopCount) top[GROUP_X * kTopCount + THREAD] = leaders[THREAD];
}

// Along x are a row's candidates, and along y the rows. `in` is a float product's input.
KERNEL(kSmallGroup)
rescore(GLOBAL const uint4* table, GLOBAL const uint4* in, GLOBAL const u64* top,
        GLOBAL float* logits, struct TableArgs args) {
  LOCAL_ARRAY float room[kSmallGroup + kFanIn];
  const u64 own = top[GROUP_Y * kTopCount + GROUP_X];
  const int token = key_of(own) == 0 ? -1 : token_of(own);
  if (!piece_holds(args.piece, token)) return;
  const int units = args.piece.columns / kUnit;
  float sum = 0.0f;
  for (int unit = THREAD; unit < units; unit += kSmallGroup) {
    float row[kUnit];
    float values[kUnit];
    load_wide_unit(table, first_unit_of(args.piece, token) + unit * kPanelRows, args.piece.format,
                   row);
    load_wide_unit(in, (size_t)GROUP_Y * units + unit, kFormatFloat32, values);
    UNROLL for (int i = 0; i < kUnit; ++i) sum = fma(row[i], values[i], sum);
  }
  sum = group_sum(sum, room, kSmallGroup);
  if (THREAD == 0) logits[(size_t)GROUP_Y * args.width + token] = sum;
  REJOIN();
}
