// What comes before and after `attend`. Along x are the rows, and along y the heads.

FUNCTION int query_start(struct HeadShape shape, int head) {
  return (shape.gated ? 2 : 1) * head * shape.head_dim;
}

// Into or out of the basis of an int8 cache. Returns the factor that the values still lack.
FUNCTION float rotate_head(LOCAL float* head, struct HeadShape shape) {
  const int width = shape.format == kFormatInt8 ? shape.padded_dim & -shape.padded_dim : 1;
  BARRIER();
  for (int distance = 1; distance < width; distance *= 2) {
    for (int pair = THREAD; pair < shape.padded_dim / 2; pair += kMediumGroup) {
      const int i = 2 * pair - (pair & (distance - 1));
      const float first = head[i];
      const float second = head[i + distance];
      head[i] = first + second;
      head[i + distance] = first - second;
    }
    BARRIER();
  }
  return 1.0f / sqrt((float)width);
}

FUNCTION float gained(GLOBAL const float* values, GLOBAL const float* gains, bool has_norm,
                      float factor, int i) {
  return has_norm ? values[i] * factor * gains[i] : values[i];
}

// Value i of a head after its norm and RoPE, whose angle for it has this cosine and sine.
FUNCTION float turned(GLOBAL const float* values, GLOBAL const float* gains, bool has_norm,
                      float factor, int i, int pairs, float cosine, float sine) {
  const float partner = gained(values, gains, has_norm, factor, i < pairs ? i + pairs : i - pairs);
  return fma(gained(values, gains, has_norm, factor, i), cosine, (i < pairs ? -partner : partner) * sine);
}

FUNCTION float cache_scale(int format, float largest, float fixed_scale) {
  if (!is_finite(largest)) return NAN;
  if (format == kFormatInt8) return largest / 127.0f;
  if (format == kFormatFloat8) return fixed_scale > 0.0f ? fixed_scale : largest / 448.0f;
  return 1.0f;
}

FUNCTION void store_cached(GLOBAL uint4* units, int index, int format, float value, float largest,
                           float scale) {
  const float kept = is_finite(largest) ? value : 0.0f;
  if (format == kFormatFloat32) {
    ((GLOBAL float*)units)[index] = kept;
  } else if (format == kFormatFloat16) {
    store_half(fmin(fmax(kept, -65504.0f), 65504.0f), (GLOBAL u16*)units + index);
  } else if (format == kFormatFloat8) {
    ((GLOBAL u8*)units)[index] = (u8)(scale > 0.0f ? float8_code(kept / scale) : 0u);
  } else {
    ((GLOBAL u8*)units)[index] = (u8)int8_code(kept, int8_factor(largest));
  }
}

// The heads are the queries, the keys and then the values. Applies the norms and RoPE, and leaves
// each head in the cache's basis: queries in `queries`, and the others in the cache.
FUNCTION void store_head(GLOBAL const int* batch, GLOBAL const float* qkv, GLOBAL const float* angles,
                         GLOBAL const float* constants, GLOBAL float* queries, POOL_PARAMETERS,
                         struct StoreHeadsArgs args, int at, int index, LOCAL float* head,
                         LOCAL float* sum_room, LOCAL u32* max_room) {
  const struct HeadShape shape = args.shape;
  const int cached = index - shape.heads;
  const bool is_query = cached < 0;
  const bool is_value = cached >= shape.kv_heads;
  const int projected = is_value && args.values_are_keys ? cached - shape.kv_heads : max(cached, 0);
  GLOBAL const float* values = qkv + (size_t)at * shape.qkv_width +
                               query_start(shape, min(index, shape.heads)) +
                               projected * shape.head_dim;

  const bool has_norm = is_query ? args.has_query_norm : is_value ? args.has_value_norm : args.has_key_norm;
  const int gains_at = is_query ? 0 : is_value ? 2 * (shape.head_dim + shape.kv_heads) : shape.head_dim;
  GLOBAL const float* gains = constants + gains_at;
  const float epsilon = is_query ? args.query_epsilon : is_value ? args.value_epsilon : args.key_epsilon;
  const float factor = norm_factor(values, has_norm ? shape.head_dim : 0,
                                   epsilon, sum_room,
                                   kMediumGroup);
  const int pairs = is_value ? 0 : args.rotary_pairs;
  GLOBAL const float* turns = angles + (size_t)at * 2 * pairs;
  for (int i = THREAD; i < shape.padded_dim; i += kMediumGroup) {
    float value = i < shape.head_dim ? gained(values, gains, has_norm, factor, i) : 0.0f;
    if (i < 2 * pairs) {
      const int pair = i < pairs ? i : i - pairs;
      value = turned(values, gains, has_norm, factor, i, pairs, turns[pair], turns[pairs + pair]);
    }
    head[i] = value;
  }
  const float rotation = rotate_head(head, shape);

  u32 largest_bits = 0;
  for (int i = THREAD; i < shape.padded_dim; i += kMediumGroup) {
    largest_bits = max(largest_bits, magnitude_bits(head[i] * rotation));
  }
  const float largest = float_of(group_max(largest_bits, max_room, kMediumGroup));

  GLOBAL const struct BatchRow* row = batch_row(batch, at);
  if (is_query) {
    GLOBAL float* query = queries + ((size_t)at * shape.heads + index) * shape.padded_dim;
    const int periods = row->position / args.growth_period;
    const float growth = fma(args.query_growth, log1p((float)periods), 1.0f);
    const float scale = rotation * growth / sqrt((float)shape.head_dim);
    for (int i = THREAD; i < shape.padded_dim; i += kMediumGroup) query[i] = head[i] * scale;
    return;
  }
  const int token = row->position % kPageKeys;
  GLOBAL float* page =
      head_page(POOL, args.pool, shape, pages_of(batch, row, shape.window > 0)[row->position / kPageKeys],
                cached % shape.kv_heads);
  const float scale = cache_scale(shape.format, largest, constants[2 * shape.head_dim + cached]);
  if (THREAD == 0) page[(is_value ? kPageKeys : 0) + token] = scale;
  for (int i = THREAD; i < shape.padded_dim; i += kMediumGroup) {
    const int place = is_value ? (token / kUnit * shape.padded_dim + i) * kUnit + token % kUnit
                               : (i / kUnit * kPageKeys + token) * kUnit + i % kUnit;
    store_cached(is_value ? values_of(page, shape) : keys_of(page), place, shape.format,
                 head[i] * rotation, largest, scale);
  }
}

KERNEL(kMediumGroup)
store_heads(GLOBAL const int* batch, GLOBAL const float* qkv, GLOBAL const float* angles,
            GLOBAL const float* constants, GLOBAL float* queries, POOL_PARAMETERS,
            struct StoreHeadsArgs args) {
  LOCAL_ARRAY float head[kLargestHead];
  LOCAL_ARRAY float sum_room[kMediumGroup + kFanIn];
  LOCAL_ARRAY u32 max_room[kMediumGroup + kFanIn];
  store_head(batch, qkv, angles, constants, queries, POOL, args, GROUP_X, GROUP_Y, head, sum_room, max_room);
}

// How the partial result of the next segment joins that of all before it.
struct Merge {
  float largest;
  float old_factor;
  float new_factor;
};

FUNCTION struct Merge merge_of(float old_largest, float new_largest) {
  const float largest = fmax(old_largest, new_largest);
  const struct Merge merge = {largest, exp(old_largest - largest), exp(new_largest - largest)};
  return merge;
}

FUNCTION float merged(struct Merge merge, float old_sum, float new_sum) {
  return fma(new_sum, merge.new_factor, old_sum * merge.old_factor);
}

// One channel over a head's partial results. Several are read at once, to hide their latency.
FUNCTION float merged_average(GLOBAL const float* partials, struct HeadShape shape, int first,
                              int count, int head, int channel) {
  enum { kAhead = 8 };
  GLOBAL const float* own = partials + partial_at(shape, first, head);
  float sum = own[channel];
  float largest = own[shape.padded_dim];
  float total = own[shape.padded_dim + 1];
  for (int done = 1; done < count; done += kAhead) {
    float4 ahead[kAhead];
    UNROLL for (int i = 0; i < kAhead; ++i) {
      own = partials + partial_at(shape, first + min(done + i, count - 1), head);
      ahead[i] = four_floats(own[channel], own[shape.padded_dim], own[shape.padded_dim + 1], 0.0f);
    }
    UNROLL for (int i = 0; i < kAhead; ++i) {
      if (done + i >= count) continue;
      const struct Merge merge = merge_of(largest, ahead[i].y);
      sum = merged(merge, sum, ahead[i].x);
      total = merged(merge, total, ahead[i].z);
      largest = merge.largest;
    }
  }
  return sum / total;
}

// How many of a row's partial results lie before its window.
FUNCTION int unseen_partials(struct HeadShape shape, GLOBAL const struct BatchRow* row) {
  return min(first_visible(shape, row->position) / kSegmentKeys, row->partials - 1);
}

// Merges a head's partial results, leaves the cache's basis, and applies the gates.
FUNCTION void finish_head(GLOBAL const int* batch, GLOBAL const float* partials, GLOBAL const float* qkv,
                          GLOBAL float* out, struct HeadShape shape, int at, int index, LOCAL float* head) {
  GLOBAL const struct BatchRow* row = batch_row(batch, at);
  const int unseen = unseen_partials(shape, row);
  for (int i = THREAD; i < shape.padded_dim; i += kMediumGroup) {
    head[i] = merged_average(partials, shape, row->first_partial + unseen, row->partials - unseen, index, i);
  }
  const float rotation = rotate_head(head, shape);

  const size_t gates_at = (size_t)at * shape.qkv_width + query_start(shape, index) + shape.head_dim;
  for (int i = THREAD; i < shape.head_dim; i += kMediumGroup) {
    const float gate = shape.gated ? sigmoid(qkv[gates_at + i]) : 1.0f;
    out[((size_t)at * shape.heads + index) * shape.head_dim + i] = head[i] * rotation * gate;
  }
}

KERNEL(kMediumGroup)
finish_attention(GLOBAL const int* batch, GLOBAL const float* partials, GLOBAL const float* qkv,
                 GLOBAL float* out, struct HeadShape shape) {
  LOCAL_ARRAY float head[kLargestHead];
  finish_head(batch, partials, qkv, out, shape, GROUP_X, GROUP_Y, head);
}

#define ATTEND_PARAMETERS                                                                  \
  GLOBAL const int *batch, GLOBAL const float *queries, GLOBAL float *partials,            \
      GLOBAL const u32 *choices, GLOBAL const float *qkv, GLOBAL float *out,               \
      GLOBAL u32 *counters, POOL_PARAMETERS, struct AttendArgs args

// The end of `attend`, where the segments of the tile's query number `query` meet.
FUNCTION void finish_if_last(GLOBAL const int* batch, GLOBAL const float* partials,
                             GLOBAL const float* qkv, GLOBAL float* out, GLOBAL u32* counters,
                             struct AttendArgs args, int first_row, int query, LOCAL float* head,
                             LOCAL u32* flag) {
  const int sharing = args.shape.heads / args.shape.kv_heads;
  const int at = first_row + query / sharing;
  const int index = GROUP_Y * sharing + query % sharing;
  const int unseen = unseen_partials(args.shape, batch_row(batch, at));
  if (goes_on(args.phase, counters + at * args.shape.heads + index,
              batch_row(batch, at)->partials - unseen, GROUP_Z == unseen, flag)) {
    finish_head(batch, partials, qkv, out, args.shape, at, index, head);
    REJOIN();
  }
}
