// Backend::choose_keys, after keep_rows has put each token's key in the cache.

// Along x are the rows. Along y are the queries, which go to `queries`, and then the key of a block
// that the row ends.
KERNEL(kSmallGroup)
place_choice_heads(GLOBAL const int* batch, GLOBAL const float* in, GLOBAL const float* constants,
                   GLOBAL float* queries, POOL_PARAMETERS, struct ChoiceArgs args) {
  LOCAL_ARRAY float head[kLargestHead];
  LOCAL_ARRAY float room[kSmallGroup + kFanIn];
  const int size = args.kept.width;
  const int last = batch_row(batch, GROUP_X)->position;
  const bool is_key = GROUP_Y == args.heads;
  if (is_key && (last + 1) % args.block_tokens != 0) return;
  const int position = is_key ? last + 1 - args.block_tokens : last;

  float squares = 0.0f;
  for (int i = THREAD; i < size; i += kSmallGroup) {
    float value = in[((size_t)GROUP_X * (args.heads + 1) + GROUP_Y) * size + i];
    for (int earlier = position; earlier < last; ++earlier) {
      value += kept_row(POOL, args.kept, batch, GROUP_X, earlier)[i];
    }
    value /= (float)(last + 1 - position);
    squares = fma(value, value, squares);
    head[i] = value * constants[(is_key ? size : 0) + i];
  }
  const float epsilon = is_key ? args.key_epsilon : args.query_epsilon;
  const float factor = 1.0f / sqrt(group_sum(squares, room, kSmallGroup) / (float)size + epsilon);

  GLOBAL float* out = is_key ? kept_row(POOL, args.kept, batch, GROUP_X, last)
                             : queries + ((size_t)GROUP_X * args.heads + GROUP_Y) * size;
  const int pairs = args.rotary_pairs;
  for (int i = THREAD; i < size; i += kSmallGroup) {
    float value = head[i];
    if (i < 2 * pairs) {
      const float angle = (float)position * constants[2 * size + i % pairs];
      const float partner = i < pairs ? -head[i + pairs] : head[i - pairs];
      value = fma(value, cos(angle), partner * sin(angle)) * args.rope_gain;
    }
    out[i] = value * factor;
  }
  REJOIN();
}

// Along x are a pass's rows, and along y the blocks, a thread for each.
KERNEL(kMediumGroup)
score_blocks(GLOBAL const int* batch, GLOBAL const float* queries, GLOBAL float* scores,
             POOL_PARAMETERS, struct ChoiceArgs args) {
  const int row = args.first_row + GROUP_X;
  const int blocks = (batch_row(batch, row)->position + 1) / args.block_tokens;
  const int block = GROUP_Y * kMediumGroup + THREAD;
  if (block >= blocks) return;
  GLOBAL const float* key = kept_row(POOL, args.kept, batch, row, (block + 1) * args.block_tokens - 1);
  float score = 0.0f;
  for (int head = 0; head < args.heads && blocks > args.chosen_blocks; ++head) {
    GLOBAL const float* query = queries + ((size_t)row * args.heads + head) * args.kept.width;
    float product = 0.0f;
    for (int i = 0; i < args.kept.width; ++i) product = fma(query[i], key[i], product);
    score += product > 0.0f ? product : 0.0f;
  }
  scores[(size_t)GROUP_X * args.words * 32 + block] = score;
}

// Scores are not negative, so their bits have their order. The least that is chosen is found a bit
// at a time. Each thread has a run of the row's words.
KERNEL(kLargeGroup)
choose_blocks(GLOBAL const int* batch, GLOBAL const u32* scores, GLOBAL u32* choices,
              struct ChoiceArgs args) {
  LOCAL_ARRAY u64 room[kLargeGroup + kFanIn];
  const int row = args.first_row + GROUP_X;
  const int blocks = (batch_row(batch, row)->position + 1) / args.block_tokens;
  const int run = 32 * groups_of(blocks, 32 * kLargeGroup);
  const int first = THREAD * run;
  const int end = min(first + run, blocks);
  scores += (size_t)GROUP_X * args.words * 32;

  u32 least = 0;
  for (u32 bit = 1u << 30; bit != 0u; bit >>= 1) {
    u64 count = 0;
    for (int i = first; i < end; ++i) count += scores[i] >= (least | bit) ? 1 : 0;
    if (group_scan(count, room).total >= (u64)args.chosen_blocks) least |= bit;
    BARRIER();
  }
  // The high half counts better scores, and the low half equal ones.
  u64 counts = 0;
  for (int i = first; i < end; ++i) counts += scores[i] > least ? (u64)1 << 32 : scores[i] == least ? 1 : 0;
  const struct Scan scan = group_scan(counts, room);
  int left = args.chosen_blocks - (int)(scan.total >> 32) - (int)(u32)scan.before;
  for (int start = first; start < end; start += 32) {
    u32 word = 0;
    for (int i = start; i < min(start + 32, end); ++i) {
      if (scores[i] > least || (scores[i] == least && left-- > 0)) word |= 1u << i % 32;
    }
    choices[(size_t)row * args.words + start / 32] = word;
  }
  REJOIN();
}
