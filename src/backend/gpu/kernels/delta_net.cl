// The gated delta net, whose formula is in backend/ref/delta_net.cpp. All but the recurrence is
// done for every token at once. The recurrence goes token by token for any length of span.

FUNCTION int delta_channels(struct DeltaArgs args) {
  return 2 * args.key_heads * args.key_dim + args.value_heads * args.value_dim;
}

FUNCTION int qkvz_width(struct DeltaArgs args) {
  return delta_channels(args) + args.value_heads * args.value_dim;
}

FUNCTION int mixed_width(struct DeltaArgs args) {
  return delta_channels(args) + 2 * args.value_heads;
}

FUNCTION int history_at(struct DeltaArgs args) {
  return args.value_heads * args.key_dim * args.value_dim;
}

FUNCTION int draft_log_at(struct DeltaArgs args) {
  return history_at(args) + (args.taps - 1 + args.max_drafts) * delta_channels(args);
}

FUNCTION struct BatchSpan batch_span(GLOBAL const int* batch, struct DeltaArgs args, int span) {
  return ((GLOBAL const struct BatchSpan*)(batch + args.spans_at))[span];
}

FUNCTION GLOBAL float* slot_of(POOL_PARAMETERS, struct DeltaArgs args, int slot) {
  return (GLOBAL float*)pool_item(POOL, args.pool, slot);
}

// The convolution's input for a token of the span, or with a negative `token` for one before it.
FUNCTION float channel_input(GLOBAL const float* qkvz, GLOBAL const float* source,
                             struct DeltaArgs args, struct BatchSpan span, int token, int channel) {
  if (token >= 0) return qkvz[(size_t)(span.first_row + token) * qkvz_width(args) + channel];
  if (span.first_position == 0) return 0.0f;
  const int row = span.accepted_drafts + args.taps - 1 + token;
  return source[history_at(args) + row * delta_channels(args) + channel];
}

FUNCTION float softplus(float x) { return fmax(x, 0.0f) + log1p(exp(-fabs(x))); }

// Makes the mixed rows. Along x are the rows, and along y the query, key and value heads.
KERNEL(kSmallGroup)
delta_mix(GLOBAL const int* batch, GLOBAL const float* qkvz, GLOBAL const float* gates,
          GLOBAL const float* constants, GLOBAL float* mixed, POOL_PARAMETERS,
          struct DeltaArgs args) {
  LOCAL_ARRAY float room[kSmallGroup + kFanIn];
  const struct BatchSpan span = batch_span(batch, args, batch_row(batch, GROUP_X)->span);
  GLOBAL const float* source = slot_of(POOL, args, span.source_slot);
  GLOBAL float* row = mixed + (size_t)GROUP_X * mixed_width(args);
  const int channels = delta_channels(args);
  const int value_head = GROUP_Y - 2 * args.key_heads;
  const int first =
      min(GROUP_Y, 2 * args.key_heads) * args.key_dim + max(value_head, 0) * args.value_dim;
  const int end = first + (value_head < 0 ? args.key_dim : args.value_dim);

  float squares = 0.0f;
  for (int channel = first + THREAD; channel < end; channel += kSmallGroup) {
    float sum = 0.0f;
    for (int tap = 0; tap < args.taps; ++tap) {
      const int token = GROUP_X - span.first_row - (args.taps - 1) + tap;
      sum = fma(constants[tap * channels + channel],
                channel_input(qkvz, source, args, span, token, channel), sum);
    }
    const float value = silu(sum);
    row[channel] = value;
    squares = fma(value, value, squares);
  }
  squares = group_sum(squares, room, kSmallGroup);

  if (value_head < 0) {
    const float length = GROUP_Y < args.key_heads ? 1.0f / sqrt((float)args.key_dim) : 1.0f;
    const float factor = length / sqrt(squares + 1e-6f);
    for (int channel = first + THREAD; channel < end; channel += kSmallGroup) row[channel] *= factor;
  } else if (THREAD == 0) {
    GLOBAL const float* own_gates = gates + (size_t)GROUP_X * 2 * args.value_heads + value_head;
    GLOBAL const float* own = constants + args.taps * channels + value_head;
    row[channels + value_head] = exp(-own[0] * softplus(own_gates[0] + own[args.value_heads]));
    row[channels + args.value_heads + value_head] = sigmoid(own_gates[args.value_heads]);
  }
}

// A thread keeps every kKeySlices-th entry of one column of the memory in registers.
enum { kKeySlices = kMediumGroup / kDeltaColumns, kSliceEntries = kLargestDeltaKey / kKeySlices };

#define FOR_OWN_ENTRIES(entry, index)                                                  \
  UNROLL for (int entry = 0, index = THREAD / kDeltaColumns; entry < kSliceEntries;    \
              ++entry, index += kKeySlices) if (index < args.key_dim)

FUNCTION void save_column(const float* memory, GLOBAL float* column, struct DeltaArgs args) {
  FOR_OWN_ENTRIES(entry, index) column[index * args.value_dim] = memory[entry];
}

// Along x are the spans, along y the value heads, and along z their groups of columns. The
// accepted drafts of the last span come first, as tokens below 0.
//
// What the query recalls follows from the old memory and key . query, so a token needs only one
// exchange of sums. Two rooms take turns, and so it needs only one barrier.
KERNEL(kMediumGroup)
delta_recur(GLOBAL const int* batch, GLOBAL const float* mixed, GLOBAL float* out, POOL_PARAMETERS,
            struct DeltaArgs args) {
  LOCAL_ARRAY float4 rooms[2][kMediumGroup];
  const struct BatchSpan span = batch_span(batch, args, GROUP_X);
  const int wanted_column = GROUP_Z * kDeltaColumns + THREAD % kDeltaColumns;
  const bool has_column = wanted_column < args.value_dim;
  const int column = min(wanted_column, args.value_dim - 1);
  const int output = GROUP_Y * args.value_dim + column;
  const int column_at = GROUP_Y * args.key_dim * args.value_dim + column;
  const int query_at = GROUP_Y / (args.value_heads / args.key_heads) * args.key_dim;
  const int key_at = query_at + args.key_heads * args.key_dim;
  GLOBAL const float* source = slot_of(POOL, args, span.source_slot);

  float memory[kSliceEntries] = {0.0f};
  if (span.first_position > 0 && has_column) {
    FOR_OWN_ENTRIES(entry, index) memory[entry] = source[column_at + index * args.value_dim];
  }
  for (int token = -span.accepted_drafts; token < span.rows; ++token) {
    const int row = span.first_row + token;
    GLOBAL const float* step =
        token < 0 ? source + draft_log_at(args) + (token + span.accepted_drafts) * mixed_width(args)
                  : mixed + (size_t)row * mixed_width(args);
    const float value = step[2 * args.key_heads * args.key_dim + output];
    const float decay = step[delta_channels(args) + GROUP_Y];
    const float rate = step[delta_channels(args) + args.value_heads + GROUP_Y];
    // The memory times the key, the memory times the query, and the key times the query.
    float4 dots = four_floats(0.0f, 0.0f, 0.0f, 0.0f);
    FOR_OWN_ENTRIES(entry, index) {
      dots.x = fma(memory[entry], step[key_at + index], dots.x);
      dots.y = fma(memory[entry], step[query_at + index], dots.y);
      dots.z = fma(step[key_at + index], step[query_at + index], dots.z);
    }
    rooms[token & 1][THREAD] = dots;
    BARRIER();
    dots = rooms[token & 1][THREAD % kDeltaColumns];
    UNROLL for (int slice = 1; slice < kKeySlices; ++slice) {
      dots = add4(dots, rooms[token & 1][slice * kDeltaColumns + THREAD % kDeltaColumns]);
    }
    const float correction = rate * (value - decay * dots.x);
    FOR_OWN_ENTRIES(entry, index) {
      memory[entry] = fma(correction, step[key_at + index], decay * memory[entry]);
    }

    if (token < 0 || !has_column) continue;
    if (THREAD < kDeltaColumns) {
      out[(size_t)row * args.value_heads * args.value_dim + output] =
          fma(correction, dots.z, decay * dots.y);
    }
    const int last_kept = span.rows - span.drafts - 1;
    const int snapshot = token <= last_kept ? batch_row(batch, row)->snapshot_slot : -1;
    if (snapshot >= 0) save_column(memory, slot_of(POOL, args, snapshot) + column_at, args);
    if (token == last_kept) {
      save_column(memory, slot_of(POOL, args, span.state_slot) + column_at, args);
    }
  }
}

// The inputs of the last taps - 1 tokens before `end`, and of `extra` more. They only move towards
// the start, so `slot` may be `source`.
FUNCTION void save_history(GLOBAL const float* qkvz, GLOBAL const float* source, GLOBAL float* slot,
                           struct DeltaArgs args, struct BatchSpan span, int end, int extra,
                           int channel) {
  for (int row = 0; row < args.taps - 1 + extra; ++row) {
    slot[history_at(args) + row * delta_channels(args) + channel] =
        channel_input(qkvz, source, args, span, end - (args.taps - 1) + row, channel);
  }
}

// Leaves the convolution's inputs and the drafts in the slots. Along x are the spans, and along y
// the entries of a mixed row.
KERNEL(kSmallGroup)
delta_keep(GLOBAL const int* batch, GLOBAL const float* qkvz, GLOBAL const float* mixed,
           POOL_PARAMETERS, struct DeltaArgs args) {
  const struct BatchSpan span = batch_span(batch, args, GROUP_X);
  const int channel = GROUP_Y * kSmallGroup + THREAD;
  const int kept = span.rows - span.drafts;
  GLOBAL const float* source = slot_of(POOL, args, span.source_slot);
  GLOBAL float* slot = slot_of(POOL, args, span.state_slot);
  for (int draft = 0; draft < span.drafts && channel < mixed_width(args); ++draft) {
    slot[draft_log_at(args) + draft * mixed_width(args) + channel] =
        mixed[(size_t)(span.first_row + kept + draft) * mixed_width(args) + channel];
  }
  if (channel >= delta_channels(args)) return;
  for (int token = 0; token < kept; ++token) {
    const int snapshot = batch_row(batch, span.first_row + token)->snapshot_slot;
    if (snapshot < 0) continue;
    save_history(qkvz, source, slot_of(POOL, args, snapshot), args, span, token + 1, 0, channel);
  }
  save_history(qkvz, source, slot, args, span, kept, span.drafts, channel);
}

// The norm and the output gate. Along x are the rows, and along y the value heads.
KERNEL(kSmallGroup)
delta_finish(GLOBAL const float* qkvz, GLOBAL const float* constants, GLOBAL float* out,
             struct DeltaArgs args) {
  LOCAL_ARRAY float room[kSmallGroup + kFanIn];
  GLOBAL float* head = out + ((size_t)GROUP_X * args.value_heads + GROUP_Y) * args.value_dim;
  GLOBAL const float* gates =
      qkvz + (size_t)GROUP_X * qkvz_width(args) + delta_channels(args) + GROUP_Y * args.value_dim;
  GLOBAL const float* gains = constants + args.taps * delta_channels(args) + 2 * args.value_heads;
  const float factor = norm_factor(head, args.value_dim, args.epsilon, room, kSmallGroup);
  for (int i = THREAD; i < args.value_dim; i += kSmallGroup) {
    head[i] = head[i] * factor * gains[i] * silu(gates[i]);
  }
}
