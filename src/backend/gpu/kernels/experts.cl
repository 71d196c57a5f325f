// Routing, and the sum of the experts' results. A token's pairs are its experts from the best down,
// and then the shared one.

FUNCTION void put_tile(GLOBAL int* routing, int pairs, int tile, int expert, int first, int count) {
  GLOBAL struct ExpertTile* own =
      (GLOBAL struct ExpertTile*)(routing + expert_tiles_at(pairs)) + tile;
  own->expert = expert;
  own->first = first;
  own->count = count;
}

// A work-group for each token. One whose scores are not finite gets no experts, and weights of NaN.
KERNEL(kLargeGroup)
route(GLOBAL const float* all_scores, GLOBAL int* routing, struct RouteArgs args) {
  LOCAL_ARRAY float sum_room[kLargeGroup + kFanIn];
  LOCAL_ARRAY u32 max_room[kLargeGroup + kFanIn];
  LOCAL_ARRAY int chosen[kLargeGroup];
  const int width = args.routed + args.has_shared;
  GLOBAL const float* scores = all_scores + (size_t)(args.first_row + GROUP_X) * width;

  u32 largest_key = 0;
  for (int expert = THREAD; expert < width; expert += kLargeGroup) {
    const float score = is_finite(scores[expert]) ? scores[expert] : INFINITY;
    if (expert < args.routed || !is_finite(score)) largest_key = max(largest_key, rank_key(score));
  }
  const float largest = value_of_key(group_max(largest_key, max_room, kLargeGroup));
  const bool finite = is_finite(largest);

  float total = 0.0f;
  for (int expert = THREAD; expert < args.routed && finite; expert += kLargeGroup) {
    const float score = scores[expert];
    int place = 0;
    UNROLL_BY_4 for (int other = 0; other < args.routed; ++other) {
      place += (other < expert ? scores[other] >= score : scores[other] > score) ? 1 : 0;
    }
    if (place < args.chosen) chosen[place] = expert;
    if (place < args.chosen || !args.renormalize) total += exp(score - largest);
  }
  total = group_sum(total, sum_room, kLargeGroup);

  const int choices = args.chosen + args.has_shared;
  if (THREAD >= choices) return;
  int expert = -1;
  float weight = NAN;
  if (finite && THREAD == args.chosen) {
    expert = args.own_experts;
    weight = sigmoid(scores[args.routed]);
  } else if (finite) {
    const int own = chosen[THREAD] - args.first_expert;
    expert = own >= 0 && own < args.own_experts ? own : -1;
    weight = exp(scores[chosen[THREAD]] - largest) / total;
  }
  const int pair = GROUP_X * choices + THREAD;
  routing[pair] = expert;
  routing[args.pairs + pair] = (int)bits_of(weight);
  if (args.ungrouped) {
    routing[order_at(args.pairs) + pair] = pair;
    put_tile(routing, args.pairs, pair, expert, pair, expert < 0 ? 0 : 1);
  }
}

// A work-group for each expert. There are pairs / tile_rows + experts tiles, and an expert's start
// at (the pairs before it) / tile_rows + expert, which leaves enough for each.
KERNEL(kLargeGroup) group_pairs(GLOBAL int* routing, struct GroupArgs args) {
  LOCAL_ARRAY u64 room[kLargeGroup + kFanIn];
  const int expert = GROUP_X;
  // The low half counts this expert's pairs, and the high half those of earlier ones.
  u64 counts = 0;
  for (int pair = THREAD; pair < args.pairs; pair += kLargeGroup) {
    const int choice = routing[pair];
    counts += choice == expert ? 1 : choice >= 0 && choice < expert ? (u64)1 << 32 : 0;
  }
  const struct Scan scan = group_scan(counts, room);
  const int first = (int)(scan.total >> 32);
  const int count = (int)(u32)scan.total;

  int next = order_at(args.pairs) + first + (int)(u32)scan.before;
  for (int pair = THREAD; pair < args.pairs; pair += kLargeGroup) {
    if (routing[pair] == expert) routing[next++] = pair;
  }
  const int first_tile = first / args.tile_rows;
  const int last_tile = (expert + 1 == args.experts ? args.pairs : first + count) / args.tile_rows;
  for (int tile = THREAD; tile <= last_tile - first_tile; tile += kLargeGroup) {
    const int done = tile * args.tile_rows;
    put_tile(routing, args.pairs, expert + first_tile + tile, expert, first + done,
             max(0, min(count - done, args.tile_rows)));
  }
}

// Along x are the tokens, and along y the columns.
KERNEL(kLargeGroup)
combine(GLOBAL const int* routing, GLOBAL const float* results, GLOBAL float* out,
        struct CombineArgs args) {
  const int column = GROUP_Y * kLargeGroup + THREAD;
  if (column >= args.width) return;
  float sum = 0.0f;
  for (int pair = GROUP_X * args.choices; pair < (GROUP_X + 1) * args.choices; ++pair) {
    const float result = routing[pair] < 0 ? 0.0f : results[(size_t)pair * args.width + column];
    sum = fma(float_of((u32)routing[args.pairs + pair]), result, sum);
  }
  GLOBAL float* at = out + (size_t)(args.first_row + GROUP_X) * args.width + column;
  *at = args.add_to_out ? *at + sum : sum;
}
