// Work that needs the results of several work-groups is left to whichever of them ends last, which
// saves a launch. A device that cannot order memory between work-groups runs the kernel twice: up to
// the meeting, and from there on.

// Whether this work-group is the one to go on, of `expected` that share the counter. It then sees
// what all of them wrote, and the counter is 0 again. `is_first` is true for one of them.
FUNCTION bool goes_on(int phase, GLOBAL u32* counter, int expected, bool is_first, LOCAL u32* flag) {
  DEVICE_FENCE();
  GLOBAL_BARRIER();
  if (THREAD == 0) {
    *flag = phase == kWithMeeting ? arrives_last(counter, expected) : phase == kAfterMeeting && is_first;
  }
  GLOBAL_BARRIER();
  DEVICE_FENCE();
  return *flag != 0u;
}
