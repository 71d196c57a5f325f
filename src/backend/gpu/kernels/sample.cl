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

// Along x are the tokens, and along y the rows. A logit that is not finite becomes infinity
// whatever the masks say, and so comes out on top.
KERNEL(kLargeGroup)
sample_mask(GLOBAL const int* tasks, GLOBAL const float* logits, GLOBAL float* copies,
            GLOBAL struct SampleOutcome* outcomes, struct SampleArgs args) {
  const int token = GROUP_X * kLargeGroup + THREAD;
  if (token >= args.width) return;
  if (token == 0) outcomes[GROUP_Y].floor = 0;
  const struct SampleTask task = sample_task(tasks, GROUP_Y);
  const float logit = logits[(size_t)task.logits_row * args.width + token];
  const float masked = mask_allows(tasks, task.grammar_at, token) ? logit : -INFINITY;
  const float allowed = mask_allows(tasks, task.allowed_at, token) ? masked : -INFINITY;
  copies[(size_t)GROUP_Y * args.width + token] = is_finite(logit) ? allowed : INFINITY;
  copies[(size_t)(args.rows + GROUP_Y) * args.width + token] = masked;
}

// This and the kernels below have a work-group for each row.
KERNEL(kLargeGroup)
sample_adjust(GLOBAL const int* tasks, GLOBAL float* copies, struct SampleArgs args) {
  const struct SampleTask task = sample_task(tasks, GROUP_X);
  GLOBAL const struct Adjustment* list =
      (GLOBAL const struct Adjustment*)(tasks + task.adjustments_at);
  for (int i = THREAD; i < task.adjustments; i += kLargeGroup) {
    const struct Adjustment own = list[i];
    GLOBAL float* at = copies + (size_t)GROUP_X * args.width + own.token;
    if (!is_finite(*at)) continue;
    float logit = *at + own.bias;
    if (own.repeated && is_finite(logit)) {
      logit = logit > 0.0f ? logit / task.repetition_penalty : logit * task.repetition_penalty;
      // An extreme penalty must not make a logit infinite.
      logit = fmin(fmax(logit, -1e30f), 1e30f);
    }
    *at = logit - own.penalty;
  }
}

// What the filters so far leave of a row.
struct Filter {
  float largest;
  float temperature;
  float min_p;
  u32 floor;
};

FUNCTION struct Filter filter_of(struct SampleTask task, GLOBAL const u64* top, u32 floor) {
  const u32 kth = task.top_k > 0 && task.top_k <= kTopCount ? key_of(top[task.top_k - 1]) : 0u;
  const struct Filter filter = {value_of_key(key_of(top[0])), task.temperature, task.min_p,
                                max(floor, kth)};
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

enum { kProbes = 8 };

FUNCTION u32 probe_key(u32 low, u32 high, int probe) {
  return low + (u32)(((u64)(high - low) + 1) * probe / kProbes);
}

// Finds the highest key that keeps top_k tokens, or top_p of the weight. Each pass over the row
// tries kProbes keys. A top_p that the largest logits reach takes one pass, and others up to 11.
KERNEL(kLargeGroup)
sample_floor(GLOBAL const int* tasks, GLOBAL const float* copies, GLOBAL const u64* all_top,
             GLOBAL struct SampleOutcome* outcomes, struct SampleArgs args) {
  LOCAL_ARRAY u64 parts[kProbes][kLargeGroup + 1];
  LOCAL_ARRAY u64 kept[kProbes];
  LOCAL_ARRAY u32 old_floor[1];
  const struct SampleTask task = sample_task(tasks, GROUP_X);
  GLOBAL const float* logits = copies + (size_t)GROUP_X * args.width;
  GLOBAL const u64* top = all_top + GROUP_X * kTopCount;
  if (THREAD == 0) old_floor[0] = outcomes[GROUP_X].floor;
  BARRIER();
  const struct Filter filter = filter_of(task, top, old_floor[0]);
  const bool applies = args.by_weight ? task.top_p < 1.0f : task.top_k > kTopCount;

  u32 low = filter.floor;
  u32 high = applies && is_drawn(task, filter) ? key_of(top[0]) : low;
  u64 wanted = args.by_weight ? 0 : task.top_k;
  while (low < high) {
    u64 sums[kProbes] = {0};
    UNROLL_BY_4 for (int token = THREAD; token < args.width; token += kLargeGroup) {
      const u32 key = rank_key(logits[token]);
      const u64 measure = key < low ? 0 : args.by_weight ? weight_of(logits[token], filter) : 1;
      UNROLL for (int i = 0; i < kProbes; ++i) {
        sums[i] += key >= probe_key(low, high, i) ? measure : 0;
      }
    }
    UNROLL for (int i = 0; i < kProbes; ++i) parts[i][THREAD] = sums[i];
    BARRIER();
    if (THREAD < kProbes) {
      u64 sum = 0;
      for (int i = 0; i < kLargeGroup; ++i) sum += parts[THREAD][i];
      kept[THREAD] = sum;
    }
    BARRIER();

    u32 found = 0;
    if (wanted == 0) {
      wanted = high_product(kept[0] - 1, (u64)(task.top_p * 9223372036854775808.0f) << 1) + 1;
      found = floor_among_top(top, filter, wanted);
    }
    int probe = 0;
    UNROLL for (int i = 1; i < kProbes; ++i) probe = kept[i] >= wanted ? i : probe;
    const u32 next_low = probe_key(low, high, probe);
    high = found != 0 ? found : probe_key(low, high, probe + 1) - 1;
    low = found != 0 ? found : next_low;
  }
  if (THREAD == 0) outcomes[GROUP_X].floor = low;
}

// The draw walks the tokens in order. Each round shares a stretch out among the threads, and goes
// on with the part in which the draw falls.
KERNEL(kLargeGroup)
sample_draw(GLOBAL const int* tasks, GLOBAL const float* copies, GLOBAL const u64* all_top,
            GLOBAL struct SampleOutcome* outcomes, struct SampleArgs args) {
  LOCAL_ARRAY u64 room[kLargeGroup + kFanIn];
  LOCAL_ARRAY u64 left_in_part;
  LOCAL_ARRAY int part_start;
  const struct SampleTask task = sample_task(tasks, GROUP_X);
  GLOBAL const float* logits = copies + (size_t)GROUP_X * args.width;
  GLOBAL const u64* top = all_top + GROUP_X * kTopCount;
  GLOBAL struct SampleOutcome* outcome = outcomes + GROUP_X;
  const struct Filter filter = filter_of(task, top, outcome->floor);

  int first = is_drawn(task, filter) ? 0 : token_of(top[0]);
  int count = is_drawn(task, filter) ? args.width : 1;
  u64 left = 0;
  while (count > 1) {
    const int part = groups_of(count, kLargeGroup);
    const int start = first + THREAD * part;
    u64 own = 0;
    UNROLL_BY_4 for (int token = start; token < min(start + part, first + count); ++token) {
      own += weight_of(logits[token], filter);
    }
    const struct Scan scan = group_scan(own, room);
    if (count == args.width) {
      left = high_product((u64)task.random_high << 32 | task.random_low, scan.total);
    }
    if (scan.before <= left && left < scan.before + own) {
      part_start = start;
      left_in_part = left - scan.before;
    }
    BARRIER();
    count = min(part, first + count - part_start);
    first = part_start;
    left = left_in_part;
  }

  if (THREAD != 0) return;
  outcome->finite = filter.largest != INFINITY;
  const int chosen = filter.largest == -INFINITY ? -1 : first;
  outcome->token = task.given_token >= 0 ? task.given_token : chosen;
  outcome->logprob = 0.0f;
  outcome->rank = 0;
  outcome->top_count = 0;
}

KERNEL(kLargeGroup)
sample_score(GLOBAL const int* tasks, GLOBAL const float* copies, GLOBAL const u64* all_top,
             GLOBAL struct SampleOutcome* outcomes, struct SampleArgs args) {
  LOCAL_ARRAY u64 room[kLargeGroup + kFanIn];
  const struct SampleTask task = sample_task(tasks, GROUP_X);
  GLOBAL const float* logits = copies + (size_t)(args.rows + GROUP_X) * args.width;
  GLOBAL const u64* top = all_top + (args.rows + GROUP_X) * kTopCount;
  GLOBAL struct SampleOutcome* outcome = outcomes + GROUP_X;
  if (task.top_logprobs < 0 || !outcome->finite || outcome->token < 0) return;
  const struct Filter plain = {value_of_key(key_of(top[0])), 1.0f, 0.0f, 0u};
  const float chosen = logits[outcome->token];

  u64 weights = 0;
  u64 likelier = 0;
  UNROLL_BY_4 for (int token = THREAD; token < args.width; token += kLargeGroup) {
    weights += weight_of(logits[token], plain);
    likelier += logits[token] > chosen ? 1 : 0;
  }
  const float log_total = log((float)group_scan(weights, room).total / 1099511627776.0f);
  likelier = group_scan(likelier, room).total;

  if (THREAD == 0) {
    outcome->logprob = chosen - plain.largest - log_total;
    outcome->rank = (int)likelier + 1;
    int count = 0;
    for (; count < task.top_logprobs && key_of(top[count]) > rank_key(-INFINITY); ++count) {
      outcome->top_tokens[count] = token_of(top[count]);
      outcome->top_logprobs[count] = value_of_key(key_of(top[count])) - plain.largest - log_total;
    }
    outcome->top_count = count;
  }
  REJOIN();
}
