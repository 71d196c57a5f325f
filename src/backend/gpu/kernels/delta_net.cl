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

FUNCTION float convolved(GLOBAL const float* qkvz, GLOBAL const float* source,
                         GLOBAL const float* constants, struct DeltaArgs args, struct BatchSpan span,
                         int token, int channel) {
  float sum = 0.0f;
  for (int tap = 0; tap < args.taps; ++tap) {
    sum = fma(constants[tap * delta_channels(args) + channel],
              channel_input(qkvz, source, args, span, token - (args.taps - 1) + tap, channel), sum);
  }
  return silu(sum);
}

// What gives a key or a query its length.
FUNCTION float unit_factor(float squares, bool is_query, struct DeltaArgs args) {
  return (is_query ? 1.0f / sqrt((float)args.key_dim) : 1.0f) / sqrt(squares + 1e-6f);
}

FUNCTION float decay_of(GLOBAL const float* gates, GLOBAL const float* constants,
                        struct DeltaArgs args, int row, int head) {
  GLOBAL const float* own = constants + args.taps * delta_channels(args) + head;
  return exp(-own[0] * softplus(gates[(size_t)row * 2 * args.value_heads + head] + own[args.value_heads]));
}

FUNCTION float rate_of(GLOBAL const float* gates, struct DeltaArgs args, int row, int head) {
  return sigmoid(gates[((size_t)row * 2 + 1) * args.value_heads + head]);
}

// Makes the mixed rows. Along x are the rows, and along y the query, key and value heads.
KERNEL(kMediumGroup)
delta_mix(GLOBAL const int* batch, GLOBAL const float* qkvz, GLOBAL const float* gates,
          GLOBAL const float* constants, GLOBAL float* mixed, POOL_PARAMETERS,
          struct DeltaArgs args) {
  LOCAL_ARRAY float room[kMediumGroup + kFanIn];
  const struct BatchSpan span = batch_span(batch, args, batch_row(batch, GROUP_X)->span);
  GLOBAL const float* source = slot_of(POOL, args, span.source_slot);
  GLOBAL float* row = mixed + (size_t)GROUP_X * mixed_width(args);
  const int channels = delta_channels(args);
  const int value_head = GROUP_Y - 2 * args.key_heads;
  const int first =
      min(GROUP_Y, 2 * args.key_heads) * args.key_dim + max(value_head, 0) * args.value_dim;
  const int end = first + (value_head < 0 ? args.key_dim : args.value_dim);

  float squares = 0.0f;
  for (int channel = first + THREAD; channel < end; channel += kMediumGroup) {
    const float value = convolved(qkvz, source, constants, args, span, GROUP_X - span.first_row, channel);
    row[channel] = value;
    squares = fma(value, value, squares);
  }
  squares = group_sum(squares, room, kMediumGroup);

  if (value_head < 0) {
    const float factor = unit_factor(squares, GROUP_Y < args.key_heads, args);
    for (int i = first + THREAD; i < end; i += kMediumGroup) row[i] *= factor;
  } else if (THREAD == 0) {
    row[channels + value_head] = decay_of(gates, constants, args, GROUP_X, value_head);
    row[channels + args.value_heads + value_head] = rate_of(gates, args, GROUP_X, value_head);
  }
}

// A work-group has kDeltaColumns columns of a head's memory. A thread keeps every kKeySlices-th
// four entries of one column in registers.
enum {
  kKeySlices = kMediumGroup / kDeltaColumns,
  kOwnQuads = kLargestDeltaKey / 4 / kKeySlices,
  kStagedTokens = 8
};

// One token's inputs for a work-group. The key and the query are padded with zeros.
struct DeltaStep {
  float4 key[kLargestDeltaKey / 4];
  float4 query[kLargestDeltaKey / 4];
  float values[kDeltaColumns];
  float decay;
  float rate;
};

FUNCTION int own_column(void) { return GROUP_Z * kDeltaColumns + THREAD % kDeltaColumns; }

FUNCTION int own_quad(int quad) { return quad * kKeySlices + THREAD / kDeltaColumns; }

FUNCTION bool has_quad(struct DeltaArgs args, int quad) {
  return 4 * quad * kKeySlices < args.key_dim;
}

// Copies between a slot and the thread's entries.
FUNCTION void move_memory(float* memory, GLOBAL float* slot, struct DeltaArgs args, bool to_slot) {
  if (own_column() >= args.value_dim) return;
  int at = (GROUP_Y * args.key_dim + 4 * own_quad(0)) * args.value_dim + own_column();
  UNROLL for (int i = 0; i < 4 * kOwnQuads; ++i) {
    if (4 * own_quad(i / 4) + i % 4 >= args.key_dim) continue;
    if (to_slot) {
      slot[at] = memory[i];
    } else {
      memory[i] = slot[at];
    }
    at += (i % 4 == 3 ? 4 * kKeySlices - 3 : 1) * args.value_dim;
  }
}

FUNCTION void stage_step(GLOBAL const float* row, struct DeltaArgs args,
                         LOCAL struct DeltaStep* step) {
  GLOBAL const float* query = row + GROUP_Y / (args.value_heads / args.key_heads) * args.key_dim;
  GLOBAL const float* key = query + args.key_heads * args.key_dim;
  UNROLL for (int done = 0; done < kLargestDeltaKey; done += kMediumGroup) {
    const int i = done + THREAD;
    ((LOCAL float*)step->key)[i] = i < args.key_dim ? key[i] : 0.0f;
    ((LOCAL float*)step->query)[i] = i < args.key_dim ? query[i] : 0.0f;
  }
  if (THREAD < kDeltaColumns) {
    const int column = GROUP_Y * args.value_dim + min(own_column(), args.value_dim - 1);
    step->values[THREAD] = row[2 * args.key_heads * args.key_dim + column];
  }
  if (THREAD == 0) {
    step->decay = row[delta_channels(args) + GROUP_Y];
    step->rate = row[delta_channels(args) + args.value_heads + GROUP_Y];
  }
}

// Takes a token into the memory, and returns what its query then recalls. That follows from the old
// memory and key . query, so one exchange of sums is enough.
FUNCTION float take_step(float* memory, LOCAL const struct DeltaStep* step, struct DeltaArgs args,
                         LOCAL float4* room) {
  // The memory times the key, the memory times the query, and the key times the query.
  float4 dots = four_floats(0.0f, 0.0f, 0.0f, 0.0f);
  UNROLL for (int quad = 0; quad < kOwnQuads; ++quad) {
    if (!has_quad(args, quad)) continue;
    float key[4];
    float query[4];
    put_four(step->key[own_quad(quad)], key);
    put_four(step->query[own_quad(quad)], query);
    UNROLL for (int i = 0; i < 4; ++i) {
      dots.x = fma(memory[4 * quad + i], key[i], dots.x);
      dots.y = fma(memory[4 * quad + i], query[i], dots.y);
      dots.z = fma(key[i], query[i], dots.z);
    }
  }
  room[THREAD] = dots;
  BARRIER();
  dots = room[THREAD % kDeltaColumns];
  UNROLL for (int slice = 1; slice < kKeySlices; ++slice) {
    dots = add4(dots, room[slice * kDeltaColumns + THREAD % kDeltaColumns]);
  }
  const float decay = step->decay;
  const float correction = step->rate * (step->values[THREAD % kDeltaColumns] - decay * dots.x);
  UNROLL for (int quad = 0; quad < kOwnQuads; ++quad) {
    if (!has_quad(args, quad)) continue;
    float key[4];
    put_four(step->key[own_quad(quad)], key);
    UNROLL for (int i = 0; i < 4; ++i) {
      memory[4 * quad + i] = fma(correction, key[i], decay * memory[4 * quad + i]);
    }
  }
  return fma(correction, dots.z, decay * dots.y);
}

// The slot that gets a snapshot after this token of the span, or -1.
FUNCTION int snapshot_after(GLOBAL const int* batch, struct BatchSpan span, int token) {
  const bool is_kept = token >= 0 && token < span.rows - span.drafts;
  return is_kept ? batch_row(batch, span.first_row + token)->snapshot_slot : -1;
}

// Tokens are staged in runs, which end where a slot wants the state.
FUNCTION int end_of_run(GLOBAL const int* batch, struct BatchSpan span, int first) {
  int end = min(first + (int)kStagedTokens, span.rows);
  UNROLL for (int i = kStagedTokens; i > 0; --i) {
    if (first + i == span.rows - span.drafts || snapshot_after(batch, span, first + i - 1) >= 0) {
      end = first + i;
    }
  }
  return end;
}

// Along x are the spans, along y the value heads, and along z their groups of columns. The
// accepted drafts of the last span come first, as tokens below 0.
KERNEL(kMediumGroup)
delta_recur(GLOBAL const int* batch, GLOBAL const float* mixed, GLOBAL float* out, POOL_PARAMETERS,
            struct DeltaArgs args) {
  LOCAL_ARRAY struct DeltaStep steps[kStagedTokens];
  // They take turns, so a token needs only one barrier.
  LOCAL_ARRAY float4 rooms[2][kMediumGroup];
  const struct BatchSpan span = batch_span(batch, args, GROUP_X);
  GLOBAL float* source = slot_of(POOL, args, span.source_slot);
  float memory[4 * kOwnQuads] = {0.0f};
  if (span.first_position > 0) move_memory(memory, source, args, false);

  for (int first = -span.accepted_drafts, end = first; first < span.rows; first = end) {
    end = end_of_run(batch, span, first);
    UNROLL_BY_4 for (int token = first; token < end; ++token) {
      const int logged = draft_log_at(args) + (token + span.accepted_drafts) * mixed_width(args);
      const size_t fresh = (size_t)(span.first_row + token) * mixed_width(args);
      stage_step(token < 0 ? source + logged : mixed + fresh, args, &steps[token - first]);
    }
    BARRIER();
    for (int token = first; token < end; ++token) {
      const float recalled = take_step(memory, &steps[token - first], args, rooms[token & 1]);
      if (token >= 0 && THREAD < kDeltaColumns && own_column() < args.value_dim) {
        const size_t head = (size_t)(span.first_row + token) * args.value_heads + GROUP_Y;
        out[head * args.value_dim + own_column()] = recalled;
      }
    }
    for (int copy = 0; copy < 2; ++copy) {
      const int kept = end == span.rows - span.drafts ? span.state_slot : -1;
      const int slot = copy == 0 ? snapshot_after(batch, span, end - 1) : kept;
      if (slot >= 0) move_memory(memory, slot_of(POOL, args, slot), args, true);
    }
    BARRIER();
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
    const int snapshot = snapshot_after(batch, span, token);
    if (snapshot < 0) continue;
    save_history(qkvz, source, slot_of(POOL, args, snapshot), args, span, token + 1, 0, channel);
  }
  save_history(qkvz, source, slot, args, span, kept, span.drafts, channel);
}

// The norm and the output gate.
FUNCTION void finish_value_head(GLOBAL const float* qkvz, GLOBAL const float* constants,
                                GLOBAL float* out, struct DeltaArgs args, int row, int index,
                                LOCAL float* room) {
  GLOBAL float* head = out + ((size_t)row * args.value_heads + index) * args.value_dim;
  GLOBAL const float* gates =
      qkvz + (size_t)row * qkvz_width(args) + delta_channels(args) + index * args.value_dim;
  GLOBAL const float* gains = constants + args.taps * delta_channels(args) + 2 * args.value_heads;
  const float factor = norm_factor(head, args.value_dim, args.epsilon, room, kMediumGroup);
  for (int i = THREAD; i < args.value_dim; i += kMediumGroup) {
    head[i] = head[i] * factor * gains[i] * activated(args.output_gate, gates[i]);
  }
}

// Along x are the rows, and along y the value heads.
KERNEL(kMediumGroup)
delta_finish(GLOBAL const float* qkvz, GLOBAL const float* constants, GLOBAL float* out,
             struct DeltaArgs args) {
  LOCAL_ARRAY float room[kMediumGroup + kFanIn];
  finish_value_head(qkvz, constants, out, args, GROUP_X, GROUP_Y, room);
}
