// Attention of up to kGroupQueries queries that share a KV head. Along x are the tiles and their
// blocks of queries, along y the KV heads, and along z the segments of a split tile.
//
// Order: a segment is 128 keys, fixed by position. It gets a softmax of its own, with a thread for
// each key and then for each channel, and segments are merged first to last. It makes no difference
// whether that happens here or in finish_attention. A key that a query may not see adds an exact
// zero.

// Queries lie side by side in fours, so that one local read feeds four products.
enum {
  kQuads = kGroupQueries / 4,
  kQuadStride = kSegmentKeys + 2,
  kSoftmaxParts = kMediumGroup / kGroupQueries
};

struct Query {
  int position;
  int partial;
  int head;
  // Among the heads of all rows.
  int index;
};

// The keys of a segment that one query sees.
struct View {
  int start;
  // These two count from `start`.
  int first;
  int end;
  // With a key choice: its bits, and the position up to which they count.
  GLOBAL const u32* choice;
  int block_tokens;
  int chosen_end;
};

FUNCTION bool sees(struct View view, int key) {
  if (key < view.first || key >= view.end) return false;
  if (view.start + key >= view.chosen_end) return true;
  const int block = (view.start + key) / view.block_tokens;
  return (view.choice[block / 32] >> block % 32 & 1u) != 0u;
}

// Adds a unit times the staged queries or weights from `first` on.
FUNCTION void add_unit(const float* unit, LOCAL const float4* staged, int first, int queries,
                       float4* sums) {
  UNROLL for (int quad = 0; quad < kQuads; ++quad) {
    if (4 * quad >= queries) continue;
    UNROLL for (int i = 0; i < kUnit; ++i) {
      sums[quad] = fma4(unit[i], staged[quad * kQuadStride + first + i], sums[quad]);
    }
  }
}

FUNCTION LOCAL float* staged_at(LOCAL float4* staged, int query, int index) {
  return (LOCAL float*)(staged + query / 4 * kQuadStride + index) + query % 4;
}

// The scores of this thread's key, before its scale. Queries are staged 128 channels at a time.
FUNCTION void score_key(GLOBAL const float* queries, GLOBAL float* page, bool has_key,
                        struct HeadShape shape, LOCAL const struct Query* own, int count,
                        LOCAL float4* staged, float4* scores) {
  for (int first = 0; first < shape.padded_dim; first += kMediumGroup) {
    const int channels = min(shape.padded_dim - first, (int)kMediumGroup);
    BARRIER();
    for (int query = 0; query < groups_of(count, 4) * 4 && THREAD < channels; ++query) {
      *staged_at(staged, query, THREAD) =
          queries[(size_t)own[query].index * shape.padded_dim + first + THREAD];
    }
    BARRIER();
    for (int done = 0; done < channels && has_key; done += kUnit) {
      float unit[kUnit];
      load_cached_unit(keys_of(page), (first + done) / kUnit * kPageKeys + THREAD % kPageKeys,
                       shape.format, unit);
      add_unit(unit, staged, done, count, scores);
    }
  }
}

// Turns a query's scores into weights times the values' scales, and leaves each part's sum of
// weights in `totals`. Keys that the query may not see get 0. Returns its largest score.
FUNCTION float weigh_keys(LOCAL float4* weights, LOCAL const float* value_scales, struct View view,
                          LOCAL float* maxima, LOCAL float* totals) {
  const int query = THREAD % kGroupQueries;
  // It is finite, so that two segments of which a query sees nothing can be merged.
  float largest = -3e38f;
  for (int key = THREAD / kGroupQueries; key < view.end; key += kSoftmaxParts) {
    if (sees(view, key)) largest = fmax(largest, *staged_at(weights, query, key));
  }
  maxima[THREAD] = largest;
  BARRIER();
  UNROLL for (int part = 0; part < kSoftmaxParts; ++part) {
    largest = fmax(largest, maxima[part * kGroupQueries + query]);
  }
  float total = 0.0f;
  for (int key = THREAD / kGroupQueries; key < kSegmentKeys; key += kSoftmaxParts) {
    LOCAL float* at = staged_at(weights, query, key);
    if (sees(view, key)) {
      const float weight = exp(*at - largest);
      total += weight;
      *at = weight * value_scales[key];
    } else {
      *at = 0.0f;
    }
  }
  totals[THREAD] = total;
  BARRIER();
  return largest;
}

// One channel's weighted sums over a segment's keys from `skipped` up to `keys`.
FUNCTION void sum_values(POOL_PARAMETERS, struct AttendArgs args, GLOBAL const int* pages, int skipped, int keys,
                         int channel, LOCAL const float4* weights, int count, float4* sums) {
  for (int first = skipped; first < keys; first += kUnit) {
    GLOBAL float* page = head_page(POOL, args.pool, args.shape, pages[first / kPageKeys], GROUP_Y);
    float unit[kUnit];
    load_cached_unit(values_of(page, args.shape),
                     first % kPageKeys / kUnit * args.shape.padded_dim + channel, args.shape.format,
                     unit);
    if (first + kUnit > keys) {
      UNROLL for (int i = 0; i < kUnit; ++i) unit[i] = first + i < keys ? unit[i] : 0.0f;
    }
    add_unit(unit, weights, first, count, sums);
  }
}

KERNEL(kMediumGroup) attend(ATTEND_PARAMETERS) {
  LOCAL_ARRAY float4 staged[kQuads * kQuadStride];
  LOCAL_ARRAY float4 weights[kQuads * kQuadStride];
  LOCAL_ARRAY float value_scales[kSegmentKeys];
  LOCAL_ARRAY float maxima[kMediumGroup];
  LOCAL_ARRAY float totals[kMediumGroup];
  LOCAL_ARRAY struct Query own[kGroupQueries];
  LOCAL_ARRAY struct Merge merges[kGroupQueries];
  LOCAL_ARRAY u32 flag;
  const struct HeadShape shape = args.shape;
  GLOBAL const struct QueryTile* tile =
      (GLOBAL const struct QueryTile*)(batch + args.tiles_at) + GROUP_X / args.query_blocks;
  const int sharing = shape.heads / shape.kv_heads;
  const int first_query = GROUP_X % args.query_blocks * args.group_queries;
  const int count = min(tile->rows * sharing - first_query, args.group_queries);
  GLOBAL const struct BatchRow* last_row =
      batch_row(batch, tile->first_row + (first_query + count - 1) / sharing);
  const int end = last_row->position + 1;
  if (count <= 0) return;
  // Earlier pages may have gone to other sequences.
  const int first_position = batch_row(batch, tile->first_row + first_query / sharing)->position;
  const int first_held = first_visible(shape, first_position) / kPageKeys * kPageKeys;
  const int first_key = (args.split ? GROUP_Z : first_held / kSegmentKeys) * kSegmentKeys;
  if (first_key >= end || first_key + kSegmentKeys <= first_held) return;

  if (THREAD < kGroupQueries) {
    const int query = first_query + min(THREAD, count - 1);
    const int row = tile->first_row + query / sharing;
    own[THREAD].position = batch_row(batch, row)->position;
    own[THREAD].partial = batch_row(batch, row)->first_partial + GROUP_Z;
    own[THREAD].head = GROUP_Y * sharing + query % sharing;
    own[THREAD].index = row * shape.heads + own[THREAD].head;
  }

  const float4 zeros = four_floats(0.0f, 0.0f, 0.0f, 0.0f);
  const int last_start = args.phase == kAfterMeeting ? -1 : args.split ? first_key : end - 1;
  for (int start = first_key; start <= last_start; start += kSegmentKeys) {
    const int keys = min(end - start, (int)kSegmentKeys);
    const int skipped = max(first_held - start, 0);
    const bool has_key = THREAD >= skipped && THREAD < keys;
    GLOBAL const int* pages = pages_of(batch, last_row, shape.window > 0) + start / kPageKeys;
    GLOBAL float* page =
        head_page(POOL, args.pool, shape, pages[(has_key ? THREAD : keys - 1) / kPageKeys], GROUP_Y);
    float4 scores[kQuads] = {zeros, zeros, zeros, zeros};
    score_key(queries, page, has_key, shape, own, count, staged, scores);
    if (has_key) {
      UNROLL for (int quad = 0; quad < kQuads; ++quad) {
        weights[quad * kQuadStride + THREAD] = fma4(page[THREAD % kPageKeys], scores[quad], zeros);
      }
      value_scales[THREAD] = page[kPageKeys + THREAD % kPageKeys];
    }
    BARRIER();

    const int query = THREAD % kGroupQueries;
    const int known = own[query].position + 1;
    const struct View view = {start, first_visible(shape, known - 1) - start,
                              query < count ? min(known - start, keys) : 0,
                              choices + own[query].index / shape.heads * args.choice_words,
                              args.block_tokens,
                              args.block_tokens > 0 ? known - known % args.block_tokens : 0};
    const float largest = weigh_keys(weights, value_scales, view, maxima, totals);
    if (THREAD < kGroupQueries && view.end > 0) {
      GLOBAL float* extra =
          partials + partial_at(shape, own[query].partial, own[query].head) + shape.padded_dim;
      float total = 0.0f;
      for (int i = query; i < kMediumGroup; i += kGroupQueries) total += totals[i];
      const struct Merge merge = merge_of(start == first_key ? largest : extra[0], largest);
      merges[query] = merge;
      extra[0] = merge.largest;
      extra[1] = start == first_key ? total : merged(merge, extra[1], total);
    }
    BARRIER();

    for (int channel = THREAD; channel < shape.padded_dim; channel += kMediumGroup) {
      float4 quads[kQuads] = {zeros, zeros, zeros, zeros};
      sum_values(POOL, args, pages, skipped, keys, channel, weights, count, quads);
      float sums[kGroupQueries];
      UNROLL for (int quad = 0; quad < kQuads; ++quad) put_four(quads[quad], sums + 4 * quad);
      UNROLL for (int i = 0; i < kGroupQueries; ++i) {
        if (i >= count || own[i].position < start) continue;
        GLOBAL float* sum = partials + partial_at(shape, own[i].partial, own[i].head) + channel;
        *sum = start == first_key ? sums[i] : merged(merges[i], *sum, sums[i]);
      }
    }
  }
  REJOIN();
  finish_if_last(batch, partials, qkv, out, counters, args, tile->first_row, first_query,
                 (LOCAL float*)staged, &flag);
  REJOIN();
}
