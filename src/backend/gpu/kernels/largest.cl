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

struct LargestRooms {
  u64 bests[kLargeGroup];
  u64 leaders[kTopCount];
  u32 flag;
};

// Each thread takes every stride-th logit. The best kTopCount of all lie with the threads whose own
// best are best, so their logits are shared out again, until each thread has one.
FUNCTION void find_top(GLOBAL const float* row, GLOBAL const u64* folded, GLOBAL u64* top, int width,
                       LOCAL u64* bests, LOCAL u64* leaders) {
  const int heirs = kLargeGroup / kTopCount;
  int start = THREAD;
  for (int stride = kLargeGroup; stride == kLargeGroup || stride / heirs < width;
       stride *= heirs) {
    // Even the threads without a logit differ, so no two get one rank.
    u64 best = THREAD;
    if (stride > kFoldedLogits) {
      best = max(best, best_logit(row, width, start, stride));
    } else {
      UNROLL_BY_4 for (int i = start; i < min(width, (int)kFoldedLogits); i += stride) {
        best = max(best, folded[i]);
      }
    }
    bests[THREAD] = best;
    BARRIER();
    int rank = 0;
    for (int i = 0; i < kLargeGroup; ++i) rank += bests[i] > best ? 1 : 0;
    if (rank < kTopCount) leaders[rank] = best;
    BARRIER();
    const u64 leader = leaders[THREAD / heirs];
    start = key_of(leader) == 0 ? width : token_of(leader) % stride + THREAD % heirs * stride;
  }
  if (THREAD < kTopCount) top[THREAD] = leaders[THREAD];
}

// Along y are the rows. Many work-groups, along x, fold a row, so that the last has little to read.
FUNCTION void fold_and_find(GLOBAL const float* logits, GLOBAL u64* folded, GLOBAL u64* top,
                            GLOBAL u32* counters, int width, int phase, LOCAL struct LargestRooms* rooms) {
  GLOBAL const float* row = logits + (size_t)GROUP_Y * width;
  folded += (size_t)GROUP_Y * kFoldedLogits;
  const int start = GROUP_X * kLargeGroup + THREAD;
  if (phase != kAfterMeeting) folded[start] = best_logit(row, width, start, kFoldedLogits);
  const int groups = groups_of(min(width, (int)kFoldedLogits), kLargeGroup);
  if (goes_on(phase, counters + GROUP_Y, groups, GROUP_X == 0, &rooms->flag)) {
    find_top(row, folded, top + GROUP_Y * kTopCount, width, rooms->bests, rooms->leaders);
    REJOIN();
  }
}

KERNEL(kLargeGroup)
find_largest(GLOBAL const float* logits, GLOBAL u64* folded, GLOBAL u64* top, GLOBAL u32* counters,
             struct LargestArgs args) {
  LOCAL_ARRAY struct LargestRooms rooms;
  fold_and_find(logits, folded, top, counters, args.width, args.phase, &rooms);
  REJOIN();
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
