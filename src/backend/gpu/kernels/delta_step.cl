// All four kernels of delta_net.cl in one, for spans of one token with neither drafts nor snapshots.
// It has the grid of delta_recur.

// A query or a key, as delta_mix and stage_step leave it.
FUNCTION void stage_mixed_head(GLOBAL const float* qkvz, GLOBAL const float* source,
                               GLOBAL const float* constants, struct DeltaArgs args,
                               struct BatchSpan span, int head, LOCAL float* out, LOCAL float* room) {
  float squares = 0.0f;
  for (int i = THREAD; i < args.key_dim; i += kMediumGroup) {
    out[i] = convolved(qkvz, source, constants, args, span, 0, head * args.key_dim + i);
    squares = fma(out[i], out[i], squares);
  }
  const float factor = unit_factor(group_sum(squares, room, kMediumGroup), head < args.key_heads, args);
  for (int i = THREAD; i < kLargestDeltaKey; i += kMediumGroup) {
    out[i] = i < args.key_dim ? out[i] * factor : 0.0f;
  }
}

// The work-groups of a key head meet, since all of them read the inputs that it then moves on.
KERNEL(kMediumGroup)
delta_step(GLOBAL const int* batch, GLOBAL const float* qkvz, GLOBAL const float* gates,
           GLOBAL const float* constants, GLOBAL float* out, GLOBAL u32* counters, POOL_PARAMETERS,
           struct DeltaArgs args) {
  LOCAL_ARRAY struct DeltaStep step;
  LOCAL_ARRAY float4 dots[kMediumGroup];
  LOCAL_ARRAY float room[kMediumGroup + kFanIn];
  LOCAL_ARRAY u32 flag;
  const struct BatchSpan span = batch_span(batch, args, GROUP_X);
  GLOBAL float* source = slot_of(POOL, args, span.source_slot);
  GLOBAL float* slot = slot_of(POOL, args, span.state_slot);
  const int sharing = args.value_heads / args.key_heads;
  const int key_head = GROUP_Y / sharing;
  const int values_at = 2 * args.key_heads * args.key_dim;

  if (args.phase != kAfterMeeting) {
    float memory[4 * kOwnQuads] = {0.0f};
    if (span.first_position > 0) move_memory(memory, source, args, false);
    stage_mixed_head(qkvz, source, constants, args, span, key_head, (LOCAL float*)step.query, room);
    stage_mixed_head(qkvz, source, constants, args, span, args.key_heads + key_head,
                     (LOCAL float*)step.key, room);
    const int column = GROUP_Y * args.value_dim + min(own_column(), args.value_dim - 1);
    if (THREAD < kDeltaColumns) {
      step.values[THREAD] = convolved(qkvz, source, constants, args, span, 0, values_at + column);
    }
    if (THREAD == 0) {
      step.decay = decay_of(gates, constants, args, span.first_row, GROUP_Y);
      step.rate = rate_of(gates, args, span.first_row, GROUP_Y);
    }
    BARRIER();
    const float recalled = take_step(memory, &step, args, dots);
    if (THREAD < kDeltaColumns && own_column() < args.value_dim) {
      out[(size_t)span.first_row * args.value_heads * args.value_dim + column] = recalled;
    }
    move_memory(memory, slot, args, true);
    REJOIN();
  }

  if (goes_on(args.phase, counters + GROUP_X * args.key_heads + key_head,
              sharing * groups_of(args.value_dim, kDeltaColumns),
              GROUP_Y % sharing == 0 && GROUP_Z == 0, &flag)) {
    for (int head = key_head * sharing; head < (key_head + 1) * sharing; ++head) {
      finish_value_head(qkvz, constants, out, args, span.first_row, head, room);
    }
    for (int i = THREAD; i < 2 * args.key_dim + sharing * args.value_dim; i += kMediumGroup) {
      const int in_key = (i / args.key_dim * args.key_heads + key_head) * args.key_dim + i % args.key_dim;
      const int in_value = values_at + key_head * sharing * args.value_dim + i - 2 * args.key_dim;
      save_history(qkvz, source, slot, args, span, 1, 0, i < 2 * args.key_dim ? in_key : in_value);
    }
    REJOIN();
  }
  REJOIN();
}
