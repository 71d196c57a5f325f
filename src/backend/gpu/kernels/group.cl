// Sums over a work-group, in one fixed order. Every thread calls them and gets the result. `room`
// has an entry for each thread and kFanIn more, and may be used again at once.

enum { kFanIn = 16, kOctet = 8 };

// These two are for a small or a medium group. Each eight neighbours are added in pairs, pairs of
// pairs and halves, and those sums first to last.
FUNCTION float group_sum(float value, LOCAL float* room, int threads) {
#ifdef LANES
  UNROLL for (int distance = 1; distance < kOctet; distance *= 2) {
    value += float_of(across(bits_of(value), distance));
  }
  BARRIER();
  if (THREAD % kOctet == 0) room[threads + THREAD / kOctet] = value;
#else
  room[THREAD] = value;
  BARRIER();
  if (THREAD < threads / kOctet) {
    LOCAL const float* own = room + THREAD * kOctet;
    room[threads + THREAD] =
        ((own[0] + own[1]) + (own[2] + own[3])) + ((own[4] + own[5]) + (own[6] + own[7]));
  }
#endif
  BARRIER();
  float sum = 0.0f;
  UNROLL for (int i = 0; i < threads / kOctet; ++i) sum += room[threads + i];
  return sum;
}

FUNCTION u32 group_max(u32 value, LOCAL u32* room, int threads) {
#ifdef LANES
  const int parts = threads / LANES;
  UNROLL for (int distance = 1; distance < LANES; distance *= 2) {
    value = max(value, across(value, distance));
  }
  BARRIER();
  if (THREAD % LANES == 0) room[threads + THREAD / LANES] = value;
#else
  const int parts = kFanIn;
  room[THREAD] = value;
  BARRIER();
  if (THREAD < kFanIn) {
    u32 part = 0;
    for (int i = THREAD; i < threads; i += kFanIn) part = max(part, room[i]);
    room[threads + THREAD] = part;
  }
#endif
  BARRIER();
  u32 largest = 0;
  UNROLL for (int i = 0; i < parts; ++i) largest = max(largest, room[threads + i]);
  return largest;
}

// Among each kJoinedThreads threads, the sum over those that have the same row of a panel.
#ifdef LANES
enum { kJoinedThreads = LANES };

FUNCTION int join_row(int sum) {
  UNROLL for (int distance = kPanelRows; distance < LANES; distance *= 2) {
    sum += (int)across((u32)sum, distance);
  }
  return sum;
}
#else
enum { kJoinedThreads = kPanelRows };

FUNCTION int join_row(int sum) { return sum; }
#endif

struct Scan {
  u64 before;
  u64 total;
};

// For a large group.
FUNCTION struct Scan group_scan(u64 value, LOCAL u64* room) {
  room[THREAD] = value;
  BARRIER();
  if (THREAD < kFanIn) {
    u64 part = 0;
    for (int i = THREAD * kFanIn; i < (THREAD + 1) * kFanIn; ++i) {
      const u64 own = room[i];
      room[i] = part;
      part += own;
    }
    room[kLargeGroup + THREAD] = part;
  }
  BARRIER();
  struct Scan scan = {room[THREAD], 0};
  UNROLL for (int i = 0; i < kFanIn; ++i) {
    const u64 part = room[kLargeGroup + i];
    if (i < THREAD / kFanIn) scan.before += part;
    scan.total += part;
  }
  return scan;
}

// What an RMS norm multiplies these values by, before its gains.
FUNCTION float norm_factor(GLOBAL const float* values, int count, float epsilon, LOCAL float* room,
                           int threads) {
  float squares = 0.0f;
  for (int first = THREAD; first < count; first += 4 * threads) {
    float four[4];
    UNROLL for (int i = 0; i < 4; ++i) {
      four[i] = first + i * threads < count ? values[first + i * threads] : 0.0f;
    }
    UNROLL for (int i = 0; i < 4; ++i) squares = fma(four[i], four[i], squares);
  }
  return 1.0f / sqrt(group_sum(squares, room, threads) / (float)count + epsilon);
}
