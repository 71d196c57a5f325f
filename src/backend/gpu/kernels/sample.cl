// Sampling, whose rules are in backend/ref/sampler.cpp. `copies` has each row's adjusted logits,
// and after all those the ones that logprobs are taken from. `top` has the largest of each copy.
//
// Weights are integers, in units of 2^-40 of the largest, so their sums are exact in any order.

FUNCTION struct SampleTask sample_task(GLOBAL const int* tasks, int row) {
  return ((GLOBAL const struct SampleTask*)tasks)[row];
}

FUNCTION bool mask_allows(GLOBAL const int* tasks, int mask_at, int token) {
  return mask_at < 0 || ((u32)tasks[mask_at + token / 32] >> token % 32 & 1u) != 0;
}

FUNCTION float adjusted(float logit, struct Adjustment own, float repetition_penalty) {
  if (!is_finite(logit)) return logit;
  logit += own.bias;
  if (own.repeated && is_finite(logit)) {
    logit = logit > 0.0f ? logit / repetition_penalty : logit * repetition_penalty;
    // An extreme penalty must not make a logit infinite.
    logit = fmin(fmax(logit, -1e30f), 1e30f);
  }
  return logit - own.penalty;
}

// Makes the copies, along y, and finds their largest. A work-group makes the tokens that it folds. A
// logit that is not finite becomes infinity whatever the masks say, and so comes out on top.
KERNEL(kLargeGroup)
sample_prepare(GLOBAL const int* tasks, GLOBAL const float* logits, GLOBAL float* copies,
               GLOBAL u64* folded, GLOBAL u64* top, GLOBAL u32* counters, struct SampleArgs args) {
  LOCAL_ARRAY struct LargestRooms rooms;
  const struct SampleTask task = sample_task(tasks, GROUP_Y % args.rows);
  const bool is_adjusted = GROUP_Y < args.rows;
  const bool makes_copy = args.phase != kAfterMeeting;
  GLOBAL float* copy = copies + (size_t)GROUP_Y * args.width;
  for (int token = GROUP_X * kLargeGroup + THREAD; token < args.width && makes_copy; token += kFoldedLogits) {
    const float logit = logits[(size_t)task.logits_row * args.width + token];
    const float masked = mask_allows(tasks, task.grammar_at, token) ? logit : -INFINITY;
    const float allowed = mask_allows(tasks, task.allowed_at, token) ? masked : -INFINITY;
    copy[token] = !is_adjusted ? masked : is_finite(logit) ? allowed : INFINITY;
  }
  GLOBAL_BARRIER();
  GLOBAL const struct Adjustment* list = (GLOBAL const struct Adjustment*)(tasks + task.adjustments_at);
  for (int i = THREAD; i < task.adjustments && is_adjusted && makes_copy; i += kLargeGroup) {
    const struct Adjustment own = list[i];
    if (own.token % kFoldedLogits / kLargeGroup != GROUP_X) continue;
    copy[own.token] = adjusted(copy[own.token], own, task.repetition_penalty);
  }
  GLOBAL_BARRIER();
  fold_and_find(copies, folded, top, counters, args.width, args.phase, &rooms);
  REJOIN();
}

// What the filters so far leave of a row.
struct Filter {
  float largest;
  float temperature;
  float min_p;
  u32 floor;
};

FUNCTION struct Filter filter_of(struct SampleTask task, GLOBAL const u64* top) {
  const u32 kth = task.top_k > 0 && task.top_k <= kTopCount ? key_of(top[task.top_k - 1]) : 0u;
  const struct Filter filter = {value_of_key(key_of(top[0])), task.temperature, task.min_p, kth};
  return filter;
}

FUNCTION bool is_drawn(struct SampleTask task, struct Filter filter) {
  return task.given_token < 0 && task.temperature > 0.0f && is_finite(filter.largest);
}

FUNCTION u64 weight_of(float logit, struct Filter filter) {
  if (rank_key(logit) < filter.floor) return 0;
  const float weight =
      logit == filter.largest ? 1.0f : exp((logit - filter.largest) / filter.temperature);
  return weight < filter.min_p ? 0 : (u64)(weight * 1099511627776.0f);
}

// The key at which the largest logits' weights reach `wanted`, or 0 if they do not.
FUNCTION u32 floor_among_top(GLOBAL const u64* top, struct Filter filter, u64 wanted) {
  u64 sum = 0;
  for (int i = 0; i < kTopCount && key_of(top[i]) != 0; ++i) {
    sum += weight_of(value_of_key(key_of(top[i])), filter);
    if (sum >= wanted) return key_of(top[i]);
  }
  return 0;
}

// Along x are stretches of kWeighedTokens, and along y the rows.
KERNEL(kLargeGroup)
sample_weigh(GLOBAL const int* tasks, GLOBAL const float* copies, GLOBAL const u64* top,
             GLOBAL u64* parts, struct SampleArgs args) {
  LOCAL_ARRAY u64 room[kLargeGroup + kFanIn];
  const struct SampleTask task = sample_task(tasks, GROUP_Y);
  const struct Filter filter = filter_of(task, top + GROUP_Y * kTopCount);
  const int end = is_drawn(task, filter) ? min((GROUP_X + 1) * kWeighedTokens, args.width) : 0;
  u64 own = 0;
  UNROLL_BY_4 for (int token = GROUP_X * kWeighedTokens + THREAD; token < end; token += kLargeGroup) {
    own += weight_of(copies[(size_t)GROUP_Y * args.width + token], filter);
  }
  own = group_scan(own, room).total;
  if (THREAD == 0) parts[(size_t)GROUP_Y * kFoldedLogits + GROUP_X] = own;
}

// One row's adjusted copy, and what is known of it without reading it.
struct SampledRow {
  GLOBAL const float* logits;
  int width;
  GLOBAL const u64* top;
  // From sample_weigh. There are none once the floor has risen.
  GLOBAL const u64* parts;
  int part_count;
};

enum { kProbes = 8 };

struct SampleRooms {
  u64 parts[kProbes][kLargeGroup + 1];
  u64 kept[kProbes];
  u64 scan[kLargeGroup + kFanIn];
  u64 left_in_part;
  int part_start;
};

// Whether all that the filter keeps is among the largest.
FUNCTION bool top_is_enough(GLOBAL const u64* top, struct Filter filter) {
  return key_of(top[kTopCount - 1]) < max(filter.floor, 1u);
}

FUNCTION u64 candidate_weight(u64 candidate, struct Filter filter) {
  return key_of(candidate) == 0 ? 0 : weight_of(value_of_key(key_of(candidate)), filter);
}

// 0 if that takes a pass over the row.
FUNCTION u64 known_total(struct SampledRow row, struct Filter filter) {
  u64 total = 0;
  if (top_is_enough(row.top, filter)) {
    for (int i = 0; i < kTopCount; ++i) total += candidate_weight(row.top[i], filter);
  } else {
    for (int i = 0; i < row.part_count; ++i) total += row.parts[i];
  }
  return total;
}

FUNCTION u64 share_of_weight(u64 total, float top_p) {
  return high_product(total - 1, (u64)(top_p * 9223372036854775808.0f) << 1) + 1;
}

FUNCTION u32 probe_key(u32 low, u32 high, int probe) {
  return low + (u32)(((u64)(high - low) + 1) * probe / kProbes);
}

// The highest key that keeps top_k tokens, or top_p of the weight. Each pass over the row tries
// kProbes keys. A top_p that the largest logits reach takes at most one pass, and others up to 11.
FUNCTION u32 find_floor(struct SampleTask task, struct SampledRow row, struct Filter filter,
                        bool by_weight, LOCAL struct SampleRooms* rooms) {
  const bool applies = is_drawn(task, filter) && (by_weight ? task.top_p < 1.0f : task.top_k > kTopCount);
  const u64 total = applies && by_weight ? known_total(row, filter) : 0;
  u64 wanted = !by_weight ? task.top_k : total > 0 ? share_of_weight(total, task.top_p) : 0;
  const u32 known = total > 0 ? floor_among_top(row.top, filter, wanted) : 0;
  u32 low = max(filter.floor, known);
  u32 high = applies && known == 0 ? key_of(row.top[0]) : low;
  while (low < high) {
    u64 sums[kProbes] = {0};
    UNROLL_BY_4 for (int token = THREAD; token < row.width; token += kLargeGroup) {
      const u32 key = rank_key(row.logits[token]);
      const u64 measure = key < low ? 0 : by_weight ? weight_of(row.logits[token], filter) : 1;
      UNROLL for (int i = 0; i < kProbes; ++i) {
        sums[i] += key >= probe_key(low, high, i) ? measure : 0;
      }
    }
    UNROLL for (int i = 0; i < kProbes; ++i) rooms->parts[i][THREAD] = sums[i];
    BARRIER();
    if (THREAD < kProbes) {
      u64 sum = 0;
      for (int i = 0; i < kLargeGroup; ++i) sum += rooms->parts[THREAD][i];
      rooms->kept[THREAD] = sum;
    }
    BARRIER();

    u32 found = 0;
    if (wanted == 0) {
      wanted = share_of_weight(rooms->kept[0], task.top_p);
      found = floor_among_top(row.top, filter, wanted);
    }
    int probe = 0;
    UNROLL for (int i = 1; i < kProbes; ++i) probe = rooms->kept[i] >= wanted ? i : probe;
    const u32 next_low = probe_key(low, high, probe);
    // The range must shrink even if a faulty device has left weights that do not add up.
    high = found != 0 ? found : max(probe_key(low, high, probe + 1), next_low + 1) - 1;
    low = found != 0 ? found : next_low;
  }
  return low;
}

// As `draw` would, from the largest logits alone.
FUNCTION int draw_among_top(struct SampledRow row, struct Filter filter, u64 random,
                            LOCAL struct SampleRooms* rooms) {
  LOCAL u64* weights = rooms->parts[0];
  if (THREAD < kTopCount) weights[THREAD] = candidate_weight(row.top[THREAD], filter);
  BARRIER();
  if (THREAD < kTopCount) {
    u64 total = 0;
    u64 before = 0;
    for (int i = 0; i < kTopCount; ++i) {
      total += weights[i];
      before += token_of(row.top[i]) < token_of(row.top[THREAD]) ? weights[i] : 0;
    }
    const u64 left = high_product(random, total);
    if (before <= left && left < before + weights[THREAD]) rooms->part_start = token_of(row.top[THREAD]);
  }
  BARRIER();
  return rooms->part_start;
}

// The draw walks the tokens in order. Each round shares a stretch out among the threads, and goes
// on with the part in which the draw falls.
FUNCTION int draw(struct SampledRow row, struct Filter filter, u64 random,
                  LOCAL struct SampleRooms* rooms) {
  int first = 0;
  u64 left = 0;
  for (int count = row.width, round = 0; count > 1; ++round) {
    const bool is_weighed = round == 0 && row.part_count > 0;
    const int part = is_weighed ? kWeighedTokens : groups_of(count, kLargeGroup);
    const int start = first + THREAD * part;
    const int end = is_weighed ? 0 : min(start + part, first + count);
    u64 own = is_weighed && THREAD < row.part_count ? row.parts[THREAD] : 0;
    UNROLL_BY_4 for (int token = start; token < end; ++token) own += weight_of(row.logits[token], filter);
    const struct Scan scan = group_scan(own, rooms->scan);
    if (round == 0) left = high_product(random, scan.total);
    if (scan.before <= left && left < scan.before + own) {
      rooms->part_start = start;
      rooms->left_in_part = left - scan.before;
    }
    BARRIER();
    count = min(part, first + count - rooms->part_start);
    first = rooms->part_start;
    left = rooms->left_in_part;
  }
  return first;
}

// From the copy that has no adjustments.
FUNCTION void score_token(GLOBAL const float* logits, int width, GLOBAL const u64* top, int chosen_token,
                          int top_logprobs, GLOBAL struct SampleOutcome* outcome, LOCAL u64* room) {
  const struct Filter plain = {value_of_key(key_of(top[0])), 1.0f, 0.0f, 0u};
  const float chosen = logits[chosen_token];
  u64 weights = 0;
  u64 likelier = 0;
  UNROLL_BY_4 for (int token = THREAD; token < width; token += kLargeGroup) {
    weights += weight_of(logits[token], plain);
    likelier += logits[token] > chosen ? 1 : 0;
  }
  const float log_total = log((float)group_scan(weights, room).total / 1099511627776.0f);
  likelier = group_scan(likelier, room).total;

  if (THREAD == 0) {
    outcome->logprob = chosen - plain.largest - log_total;
    outcome->rank = (int)likelier + 1;
    int count = 0;
    for (; count < top_logprobs && key_of(top[count]) > rank_key(-INFINITY); ++count) {
      outcome->top_tokens[count] = token_of(top[count]);
      outcome->top_logprobs[count] = value_of_key(key_of(top[count])) - plain.largest - log_total;
    }
    outcome->top_count = count;
  }
}

// A work-group for each row.
KERNEL(kLargeGroup)
sample_finish(GLOBAL const int* tasks, GLOBAL const float* copies, GLOBAL const u64* top,
              GLOBAL const u64* parts, GLOBAL struct SampleOutcome* outcomes, struct SampleArgs args) {
  LOCAL_ARRAY struct SampleRooms rooms;
  const struct SampleTask task = sample_task(tasks, GROUP_X);
  struct SampledRow row = {copies + (size_t)GROUP_X * args.width, args.width, top + GROUP_X * kTopCount,
                           parts + (size_t)GROUP_X * kFoldedLogits, args.weighed_parts};
  struct Filter filter = filter_of(task, row.top);
  for (int by_weight = 0; by_weight < 2; ++by_weight) {
    const u32 floor = find_floor(task, row, filter, by_weight, &rooms);
    if (floor != filter.floor) row.part_count = 0;
    filter.floor = floor;
    BARRIER();
  }

  const u64 random = (u64)task.random_high << 32 | task.random_low;
  const bool draws = is_drawn(task, filter);
  const bool is_among_top = top_is_enough(row.top, filter);
  int token = filter.largest == -INFINITY ? -1 : token_of(row.top[0]);
  if (draws && is_among_top) token = draw_among_top(row, filter, random, &rooms);
  BARRIER();
  if (draws && !is_among_top) token = draw(row, filter, random, &rooms);
  if (task.given_token >= 0) token = task.given_token;

  GLOBAL struct SampleOutcome* outcome = outcomes + GROUP_X;
  if (THREAD == 0) {
    outcome->finite = filter.largest != INFINITY;
    outcome->token = token;
    outcome->logprob = 0.0f;
    outcome->rank = 0;
    outcome->top_count = 0;
  }
  BARRIER();
  if (task.top_logprobs >= 0 && filter.largest != INFINITY && token >= 0) {
    score_token(copies + (size_t)(args.rows + GROUP_X) * args.width, args.width,
                top + (args.rows + GROUP_X) * kTopCount, token, task.top_logprobs, outcome, rooms.scan);
  }
  REJOIN();
}
