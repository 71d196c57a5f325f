// Products for one token that also do the small steps before and after them.

// The queries, keys and values, and then store_heads. The work-groups of a head meet.
KERNEL(kMediumGroup)
project_heads(TOKEN_PARAMETERS, GLOBAL u32* counters, GLOBAL const int* batch,
              GLOBAL const float* angles, GLOBAL const float* constants, GLOBAL float* queries,
              POOL_PARAMETERS, struct ProjectHeadsArgs args) {
  LOCAL_ARRAY struct TokenRooms rooms;
  if (args.phase != kAfterMeeting) {
    multiply_panels(weights, row_factors, in, gains, out, args.token, GROUP_X, 0, 0, &rooms);
  }
  const struct HeadShape shape = args.heads.shape;
  const int group_rows = args.token.panels * kPanelRows;
  const int past_queries = GROUP_X * group_rows - query_start(shape, shape.heads);
  const int head_rows = past_queries < 0 ? query_start(shape, 1) : shape.head_dim;
  const int row = past_queries < 0 ? GROUP_X * group_rows : past_queries;
  const int head = (past_queries < 0 ? 0 : shape.heads) + row / head_rows;
  if (goes_on(args.phase, counters + head, head_rows / group_rows, row % head_rows == 0, &rooms.flag)) {
    store_head(batch, out, angles, constants, queries, POOL, args.heads, 0, head, rooms.staged,
               rooms.sums, rooms.peaks);
    REJOIN();
  }
  REJOIN();
}

// Routing, and the experts' first product. Along y are the pairs.
KERNEL(kMediumGroup)
experts_up(TOKEN_PARAMETERS, GLOBAL const float* scores, GLOBAL int* routing,
           struct ExpertsUpArgs args) {
  LOCAL_ARRAY struct TokenRooms rooms;
  const int choices = args.route.chosen + args.route.has_shared;
  const int token = GROUP_Y / choices;
  const struct Choice own =
      choose_experts(scores, args.route, token, rooms.sums, rooms.peaks, rooms.parts);
  if (THREAD == GROUP_Y % choices) {
    rooms.flag = (u32)own.expert;
    if (GROUP_X == 0) put_choice(routing, args.route.pairs, GROUP_Y, own);
  }
  BARRIER();
  const int expert = (int)rooms.flag - args.token.product.experts.first;
  if (expert >= 0 && expert < args.token.product.experts.count) {
    GLOBAL const float* row = in + (size_t)(args.route.first_row + token) * args.token.input.width;
    multiply_panels(weights, row_factors, row, gains, out, args.token, GROUP_X, expert, GROUP_Y, &rooms);
  }
  REJOIN();
}

// Their second product, and then `combine`. A token's work-groups for the same columns meet.
KERNEL(kMediumGroup)
experts_down(TOKEN_PARAMETERS, GLOBAL const int* routing, GLOBAL u32* counters, GLOBAL float* sums,
             struct ExpertsDownArgs args) {
  LOCAL_ARRAY struct TokenRooms rooms;
  const int expert = expert_in_range(routing, args.token.product.experts, GROUP_Y);
  if (args.phase != kAfterMeeting && expert >= 0) {
    multiply_panels(weights, row_factors, in + (size_t)GROUP_Y * args.token.input.width, gains, out,
                    args.token, GROUP_X, expert, GROUP_Y, &rooms);
  }
  const int choices = args.combine.choices;
  const int columns = args.token.panels * kPanelRows;
  const int token = GROUP_Y / choices;
  GLOBAL u32* counter = counters + GROUP_X * kFewRows + token;
  if (goes_on(args.phase, counter, choices, GROUP_Y % choices == 0, &rooms.flag) && THREAD < columns) {
    combine_column(routing, out, sums, args.combine, token, GROUP_X * columns + THREAD);
  }
  REJOIN();
}
