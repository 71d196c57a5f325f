// The twin of `attend`, for a cache in FP16, FP8 or int8, whose values are all exact in TF32, and a
// layer that sees all earlier keys. The
// group's 16 queries are the tokens of a tile, so a lane works for two of them. A warp scores one
// page of a segment, and then sums a quarter of the channels.
//
// Order: as in the portable kernel, each segment has a softmax of its own, and is merged by the
// functions that finish_attention uses.

enum {
  kPagePanels = kPageKeys / kPanelRows,
  // The gap keeps the rows of weights out of one another's banks.
  kWeightQuads = kSegmentKeys / 4 + 1
};

// The keys that a group attends to next.
struct Segment {
  const int* pages;
  int start;
  int keys;
};

struct LaneQuery {
  // -1 in a row of the tile that has no query.
  int position;
  const float4* values;
  float* partial;
  // Of the segments so far.
  float largest;
  float total;
  Merge merge;
};

// Pages past the segment's end repeat its last.
FUNCTION float* segment_page(POOL_PARAMETERS, AttendArgs args, Segment segment, int first_key) {
  const int page = segment.pages[min(first_key, segment.keys - 1) / kPageKeys];
  return head_page(POOL, args.pool, args.shape, page, GROUP_Y);
}

// A head may end in the middle of a block. The lanes past its end then bring zeros.
FUNCTION void score_page(const LaneQuery (&own)[2], float* page, HeadShape shape,
                         float (&scores)[kPagePanels][4]) {
  const int units = shape.padded_dim / kUnit;
  for (int first = 0; first < units; first += kBlockUnits) {
    const bool inside = first + lane_unit() < units;
    const int unit = inside ? first + lane_unit() : 0;
    const SplitUnit upper = split_unit(own[0].values + 4 * unit);
    const SplitUnit lower = split_unit(own[1].values + 4 * unit);
    UNROLL for (int panel = 0; panel < kPagePanels; ++panel) {
      float key[kUnit] = {};
      if (inside) {
        load_cached_unit(keys_of(page), unit * kPageKeys + panel * kPanelRows + lane_row(),
                         shape.format, key);
      }
      add_float_block(upper, lower, key, scores[panel]);
    }
  }
}

// Joins the values of the 16 lanes, in four warps, that work for each query. It has one barrier.
template <class Join>
FUNCTION void join_over_keys(float (&values)[2], float (&room)[kWarps][kTileTokens], Join join) {
  UNROLL for (int half = 0; half < 2; ++half) {
    float value = join(values[half], from_lane_across(values[half], 1));
    value = join(value, from_lane_across(value, 2));
    if (lane_unit() == 0) room[own_warp()][half * kPanelRows + lane_row()] = value;
  }
  BARRIER();
  UNROLL for (int half = 0; half < 2; ++half) {
    const int row = half * kPanelRows + lane_row();
    values[half] = join(join(room[0][row], room[1][row]), join(room[2][row], room[3][row]));
  }
}

// Leaves the softmax's weights times the values' scales in `weights`, and 0 for a key that the
// query may not see. Each query's largest score and total take the segment in.
FUNCTION void weigh_segment(LaneQuery (&own)[2], float* page, HeadShape shape, Segment segment,
                            bool is_first, float4 (&weights)[kTileTokens][kWeightQuads]) {
  LOCAL_ARRAY float maxima_room[kWarps][kTileTokens];
  LOCAL_ARRAY float totals_room[kWarps][kTileTokens];
  const int first_key = own_warp() * kPageKeys;
  float scores[kPagePanels][4] = {};
  if (first_key < segment.keys) score_page(own, page, shape, scores);
  // Calls visit(score, which of the two queries, key within the page, whether it is visible).
  const auto for_each_score = [&](auto visit) {
    UNROLL for (int i = 0; i < kPagePanels * 4; ++i) {
      const int half = i / 2 % 2;
      const int key = i / 4 * kPanelRows + 2 * lane_unit() + i % 2;
      visit(scores[i / 4][i % 4], half, key, segment.start + first_key + key <= own[half].position);
    }
  };

  float largest[2] = {-INFINITY, -INFINITY};
  for_each_score([&](float& score, int half, int key, bool visible) {
    score *= page[key];
    if (visible) largest[half] = fmax(largest[half], score);
  });
  join_over_keys(largest, maxima_room, [](float a, float b) { return fmax(a, b); });

  float totals[2] = {};
  for_each_score([&](float score, int half, int key, bool visible) {
    const float weight = visible ? exp(score - largest[half]) : 0.0f;
    totals[half] += weight;
    ((float*)weights[half * kPanelRows + lane_row()])[first_key + key] =
        visible ? weight * page[kPageKeys + key] : 0.0f;
  });
  join_over_keys(totals, totals_room, [](float a, float b) { return a + b; });

  UNROLL for (int half = 0; half < 2; ++half) {
    LaneQuery& query = own[half];
    if (query.position < segment.start) continue;
    query.merge = merge_of(is_first ? largest[half] : query.largest, largest[half]);
    query.largest = query.merge.largest;
    query.total = is_first ? totals[half] : merged(query.merge, query.total, totals[half]);
    if (own_warp() > 0 || lane_unit() > 0) continue;
    query.partial[shape.padded_dim] = query.largest;
    query.partial[shape.padded_dim + 1] = query.total;
  }
}

// The weighted sums of 32 channels. What lies past the last key is selected away.
FUNCTION void sum_channels(POOL_PARAMETERS, AttendArgs args, Segment segment, int first_channel,
                           const float4 (&weights)[kTileTokens][kWeightQuads],
                           float (&sums)[kPagePanels][4]) {
  for (int block = 0; block < segment.keys; block += kBlock) {
    const int first = block + lane_unit() * kUnit;
    const uint4* values = values_of(segment_page(POOL, args, segment, first), args.shape);
    const int first_unit = first % kPageKeys / kUnit * args.shape.padded_dim + first_channel;
    const SplitUnit upper = split_unit(weights[lane_row()] + first / 4);
    const SplitUnit lower = split_unit(weights[kPanelRows + lane_row()] + first / 4);
    UNROLL for (int panel = 0; panel < kPagePanels; ++panel) {
      float unit[kUnit];
      load_cached_unit(values, first_unit + panel * kPanelRows + lane_row(), args.shape.format,
                       unit);
      UNROLL for (int i = 0; i < kUnit; ++i) unit[i] = first + i < segment.keys ? unit[i] : 0.0f;
      add_float_block(upper, lower, unit, sums[panel]);
    }
  }
}

KERNEL(kTwinGroup) attend_twin(ATTEND_PARAMETERS) {
  LOCAL_ARRAY u32 flag;
  LOCAL_ARRAY float4 weights[kTileTokens][kWeightQuads];
  const HeadShape shape = args.shape;
  const QueryTile tile = ((const QueryTile*)(batch + args.tiles_at))[GROUP_X / args.query_blocks];
  const int sharing = shape.heads / shape.kv_heads;
  const int first_query = GROUP_X % args.query_blocks * args.group_queries;
  const int last_query = min(tile.rows * sharing, first_query + args.group_queries) - 1;
  const BatchRow last_row = *batch_row(batch, tile.first_row + last_query / sharing);
  const int first_key = GROUP_Z * kSegmentKeys;
  if (last_query < first_query || first_key > last_row.position) return;

  LaneQuery own[2];
  UNROLL for (int half = 0; half < 2; ++half) {
    const int query = first_query + half * kPanelRows + lane_row();
    const int row = tile.first_row + min(query, last_query) / sharing;
    const int head = GROUP_Y * sharing + query % sharing;
    own[half] = {
        query <= last_query ? batch_row(batch, row)->position : -1,
        (const float4*)(queries + ((size_t)row * shape.heads + head) * shape.padded_dim),
        partials + partial_at(shape, batch_row(batch, row)->first_partial + GROUP_Z, head)};
  }

  const int last_start = args.split ? first_key : last_row.position;
  for (int start = first_key; start <= last_start; start += kSegmentKeys) {
    const Segment segment = {batch + last_row.pages_at + start / kPageKeys, start,
                             min(last_row.position + 1 - start, (int)kSegmentKeys)};
    weigh_segment(own, segment_page(POOL, args, segment, own_warp() * kPageKeys), shape, segment,
                  start == first_key, weights);
    constexpr int kChannels = kPagePanels * kPanelRows;
    for (int first = own_warp() * kChannels; first < shape.padded_dim;
         first += kWarps * kChannels) {
      float sums[kPagePanels][4] = {};
      sum_channels(POOL, args, segment, first, weights, sums);
      UNROLL for (int i = 0; i < kPagePanels * 4; ++i) {
        const LaneQuery& query = own[i / 2 % 2];
        if (query.position < start) continue;
        float& sum = query.partial[first + i / 4 * kPanelRows + 2 * lane_unit() + i % 2];
        const float more = sums[i / 4][i % 4];
        sum = start == first_key ? more : merged(query.merge, sum, more);
      }
    }
  }
  finish_if_last(batch, partials, qkv, out, counters, args, tile.first_row, first_query,
                 (float*)weights, &flag);
}
