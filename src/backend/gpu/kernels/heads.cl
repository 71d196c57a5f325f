// What comes before and after `attend`. Along x are the rows, and along y the heads.

FUNCTION int query_start(struct HeadShape shape, int head) {
  return (shape.gated ? 2 : 1) * head * shape.head_dim;
}

// Into or out of the basis of an int8 cache. Returns the factor that the values still lack.
FUNCTION float rotate_head(LOCAL float* head, struct HeadShape shape) {
  const int width = shape.format == kFormatInt8 ? shape.padded_dim & -shape.padded_dim : 1;
  BARRIER();
  for (int distance = 1; distance < width; distance *= 2) {
    for (int pair = THREAD; pair < shape.padded_dim / 2; pair += kSmallGroup) {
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
KERNEL(kSmallGroup)
store_heads(GLOBAL const int* batch, GLOBAL const float* qkv, GLOBAL const float* angles,
            GLOBAL const float* constants, GLOBAL float* queries, POOL_PARAMETERS,
            struct StoreHeadsArgs args) {
  LOCAL_ARRAY float head[kLargestHead];
  LOCAL_ARRAY float sum_room[kSmallGroup + kFanIn];
  LOCAL_ARRAY u32 max_room[kSmallGroup + kFanIn];
  const struct HeadShape shape = args.shape;
  const int cached = GROUP_Y - shape.heads;
  const bool is_query = cached < 0;
  const bool is_value = cached >= shape.kv_heads;
  const int projected = is_value && args.values_are_keys ? cached - shape.kv_heads : max(cached, 0);
  GLOBAL const float* values = qkv + (size_t)GROUP_X * shape.qkv_width +
                               query_start(shape, min(GROUP_Y, shape.heads)) +
                               projected * shape.head_dim;

  const bool has_norm = is_query ? args.has_query_norm : is_value ? args.has_value_norm : args.has_key_norm;
  const int gains_at = is_query ? 0 : is_value ? 2 * (shape.head_dim + shape.kv_heads) : shape.head_dim;
  GLOBAL const float* gains = constants + gains_at;
  const float epsilon = is_query ? args.query_epsilon : is_value ? args.value_epsilon : args.key_epsilon;
  const float factor = norm_factor(values, has_norm ? shape.head_dim : 0,
                                   epsilon, sum_room,
                                   kSmallGroup);
  const int pairs = is_value ? 0 : args.rotary_pairs;
  GLOBAL const float* turns = angles + (size_t)GROUP_X * 2 * pairs;
  for (int i = THREAD; i < shape.padded_dim; i += kSmallGroup) {
    float value = i < shape.head_dim ? gained(values, gains, has_norm, factor, i) : 0.0f;
    if (i < 2 * pairs) {
      const int pair = i < pairs ? i : i - pairs;
      value = turned(values, gains, has_norm, factor, i, pairs, turns[pair], turns[pairs + pair]);
    }
    head[i] = value;
  }
  const float rotation = rotate_head(head, shape);

  u32 largest_bits = 0;
  for (int i = THREAD; i < shape.padded_dim; i += kSmallGroup) {
    largest_bits = max(largest_bits, magnitude_bits(head[i] * rotation));
  }
  const float largest = float_of(group_max(largest_bits, max_room, kSmallGroup));

  GLOBAL const struct BatchRow* row = batch_row(batch, GROUP_X);
  if (is_query) {
    GLOBAL float* query = queries + ((size_t)GROUP_X * shape.heads + GROUP_Y) * shape.padded_dim;
    const int periods = row->position / args.growth_period;
    const float growth = fma(args.query_growth, log1p((float)periods), 1.0f);
    const float scale = rotation * growth / sqrt((float)shape.head_dim);
    for (int i = THREAD; i < shape.padded_dim; i += kSmallGroup) query[i] = head[i] * scale;
    return;
  }
  const int token = row->position % kPageKeys;
  GLOBAL float* page =
      head_page(POOL, args.pool, shape, pages_of(batch, row, shape.window > 0)[row->position / kPageKeys],
                cached % shape.kv_heads);
  const float scale = cache_scale(shape.format, largest, constants[2 * shape.head_dim + cached]);
  if (THREAD == 0) page[(is_value ? kPageKeys : 0) + token] = scale;
  for (int i = THREAD; i < shape.padded_dim; i += kSmallGroup) {
    const int index = is_value ? (token / kUnit * shape.padded_dim + i) * kUnit + token % kUnit
                               : (i / kUnit * kPageKeys + token) * kUnit + i % kUnit;
    store_cached(is_value ? values_of(page, shape) : keys_of(page), index, shape.format,
                 head[i] * rotation, largest, scale);
  }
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
                              int count, int channel) {
  enum { kAhead = 8 };
  GLOBAL const float* own = partials + partial_at(shape, first, GROUP_Y);
  float sum = own[channel];
  float largest = own[shape.padded_dim];
  float total = own[shape.padded_dim + 1];
  for (int done = 1; done < count; done += kAhead) {
    float4 ahead[kAhead];
    UNROLL for (int i = 0; i < kAhead; ++i) {
      own = partials + partial_at(shape, first + min(done + i, count - 1), GROUP_Y);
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

// Merges a row's partial results, leaves the cache's basis, and applies the gates.
KERNEL(kSmallGroup)
finish_attention(GLOBAL const int* batch, GLOBAL const float* partials, GLOBAL const float* qkv,
                 GLOBAL float* out, struct HeadShape shape) {
  LOCAL_ARRAY float head[kLargestHead];
  GLOBAL const struct BatchRow* row = batch_row(batch, GROUP_X);
  const int unseen = min(first_visible(shape, row->position) / kSegmentKeys, row->partials - 1);
  const int first = row->first_partial + unseen;
  const int count = row->partials - unseen;
  for (int i = THREAD; i < shape.padded_dim; i += kSmallGroup) {
    head[i] = merged_average(partials, shape, first, count, i);
  }
  const float rotation = rotate_head(head, shape);

  const size_t gates_at =
      (size_t)GROUP_X * shape.qkv_width + query_start(shape, GROUP_Y) + shape.head_dim;
  for (int i = THREAD; i < shape.head_dim; i += kSmallGroup) {
    const float gate = shape.gated ? sigmoid(qkv[gates_at + i]) : 1.0f;
    out[((size_t)GROUP_X * shape.heads + GROUP_Y) * shape.head_dim + i] = head[i] * rotation * gate;
  }
}
