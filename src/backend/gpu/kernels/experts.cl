// Routing, and the sum of the experts' results. A token's pairs are its experts from the best down,
// and then the shared one.

FUNCTION void put_tile(GLOBAL int* routing, int pairs, int tile, int expert, int first, int count) {
  GLOBAL struct ExpertTile* own =
      (GLOBAL struct ExpertTile*)(routing + expert_tiles_at(pairs)) + tile;
  own->expert = expert;
  own->first = first;
  own->count = count;
}

struct Choice {
  int expert;
  float weight;
};

FUNCTION void put_choice(GLOBAL int* routing, int pairs, int pair, struct Choice choice) {
  routing[pair] = choice.expert;
  routing[pairs + pair] = (int)bits_of(choice.weight);
}

// Gives thread i the token's i-th pair. One whose scores are not finite gets no experts, and weights
// of NaN.
FUNCTION struct Choice choose_experts(GLOBAL const float* all_scores, struct RouteArgs args, int token,
                                      LOCAL float* sum_room, LOCAL u32* max_room, LOCAL int* chosen) {
  const int width = args.routed + args.has_shared;
  GLOBAL const float* scores = all_scores + (size_t)(args.first_row + token) * width;

  u32 largest_key = 0;
  for (int expert = THREAD; expert < width; expert += kMediumGroup) {
    const float score = is_finite(scores[expert]) ? scores[expert] : INFINITY;
    if (expert < args.routed || !is_finite(score)) largest_key = max(largest_key, rank_key(score));
  }
  const float largest = value_of_key(group_max(largest_key, max_room, kMediumGroup));
  const bool finite = is_finite(largest);

  float total = 0.0f;
  for (int expert = THREAD; expert < args.routed && finite; expert += kMediumGroup) {
    const float score = scores[expert];
    int place = 0;
    UNROLL_BY_4 for (int other = 0; other < args.routed; ++other) {
      place += (other < expert ? scores[other] >= score : scores[other] > score) ? 1 : 0;
    }
    if (place < args.chosen) chosen[place] = expert;
    if (place < args.chosen || !args.renormalize) total += exp(score - largest);
  }
  total = group_sum(total, sum_room, kMediumGroup);

  struct Choice choice = {-1, NAN};
  if (finite && THREAD < args.chosen) {
    const int own = chosen[THREAD] - args.first_expert;
    choice.expert = own >= 0 && own < args.own_experts ? own : -1;
    choice.weight = exp(scores[chosen[THREAD]] - largest) / total;
  } else if (finite && args.has_shared) {
    choice.expert = args.own_experts;
    choice.weight = sigmoid(scores[args.routed]);
  }
  return choice;
}

// A work-group for each token.
KERNEL(kMediumGroup)
route(GLOBAL const float* scores, GLOBAL int* routing, struct RouteArgs args) {
  LOCAL_ARRAY float sum_room[kMediumGroup + kFanIn];
  LOCAL_ARRAY u32 max_room[kMediumGroup + kFanIn];
  LOCAL_ARRAY int chosen[kMediumGroup];
  const struct Choice own = choose_experts(scores, args, GROUP_X, sum_room, max_room, chosen);
  const int choices = args.chosen + args.has_shared;
  if (THREAD >= choices) return;
  const int pair = GROUP_X * choices + THREAD;
  put_choice(routing, args.pairs, pair, own);
  if (args.ungrouped) {
    routing[order_at(args.pairs) + pair] = pair;
    put_tile(routing, args.pairs, pair, own.expert, pair, own.expert < 0 ? 0 : 1);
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

FUNCTION void combine_column(GLOBAL const int* routing, GLOBAL const float* results, GLOBAL float* out,
                             struct CombineArgs args, int token, int column) {
  if (column >= args.width) return;
  float sum = 0.0f;
  for (int pair = token * args.choices; pair < (token + 1) * args.choices; ++pair) {
    const float result = routing[pair] < 0 ? 0.0f : results[(size_t)pair * args.width + column];
    sum = fma(float_of((u32)routing[args.pairs + pair]), result, sum);
  }
  GLOBAL float* at = out + (size_t)(args.first_row + token) * args.width + column;
  *at = args.add_to_out ? *at + sum : sum;
}

// Along x are the tokens, and along y the columns.
KERNEL(kLargeGroup)
combine(GLOBAL const int* routing, GLOBAL const float* results, GLOBAL float* out,
        struct CombineArgs args) {
  combine_column(routing, results, out, args, GROUP_X, GROUP_Y * kLargeGroup + THREAD);
}
