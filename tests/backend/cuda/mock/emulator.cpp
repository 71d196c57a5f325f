#include "backend/cuda/mock/emulator.h"

#include <algorithm>
#include <bit>
#include <boost/context/fiber.hpp>

namespace octavo::mock {
namespace {

using boost::context::fiber;

constexpr int kMostThreads = 256;

enum class State { kReady, kAtBarrier, kAtInstruction, kDone };

struct Thread {
  fiber paused;
  fiber scheduler;
  State state = State::kDone;
  WarpInstruction instruction = nullptr;
};

// Never destroyed, since a fiber would have to unwind.
auto& all_threads = *new std::array<Thread, kMostThreads>();
std::array<Registers, kMostThreads> all_registers;
const std::function<void()>* running_kernel = nullptr;
bool int8_is_faulty = false;
bool tf32_is_faulty = false;

void pause(State state) {
  Thread& own = all_threads[thread_index.x];
  own.state = state;
  own.scheduler = std::move(own.scheduler).resume();
}

[[noreturn]] fiber run_thread(fiber&& scheduler) {
  all_threads[thread_index.x].scheduler = std::move(scheduler);
  while (true) {
    (*running_kernel)();
    pause(State::kDone);
  }
}

void resume(int index) {
  Thread& thread = all_threads[index];
  thread_index.x = index;
  if (!thread.paused) thread.paused = fiber(run_thread);
  thread.paused = std::move(thread.paused).resume();
}

// Until each lane is done or at a barrier.
bool run_warp(int first) {
  const std::span lanes = std::span(all_threads).subspan(first, kLanes);
  while (true) {
    for (int lane = 0; lane < kLanes; ++lane) {
      if (lanes[lane].state == State::kReady) resume(first + lane);
    }
    const auto waiting = std::ranges::count(lanes, State::kAtInstruction, &Thread::state);
    if (waiting == 0) return true;
    const WarpInstruction instruction = lanes.front().instruction;
    if (waiting < kLanes || std::ranges::count(lanes, instruction, &Thread::instruction) < kLanes) {
      return false;
    }
    instruction(std::span<Registers, kLanes>(&all_registers[first], kLanes));
    for (Thread& lane : lanes) lane.state = State::kReady;
  }
}

// Warps go first to last in every other group, and last to first in the rest.
bool run_group(int count) {
  const std::span threads = std::span(all_threads).first(count);
  const bool backwards = (group_index.x + group_index.y) % 2 == 1;
  for (Thread& thread : threads) thread.state = State::kReady;
  for (bool at_barrier = true; at_barrier;) {
    for (int first = 0; first < count; first += kLanes) {
      if (!run_warp(backwards ? count - kLanes - first : first)) return false;
    }
    at_barrier = false;
    for (Thread& thread : threads) {
      if (thread.state != State::kAtBarrier) continue;
      thread.state = State::kReady;
      at_barrier = true;
    }
  }
  return true;
}

// Both shapes have these layouts, with `Depth / 8` values in a register. In the manual's words,
// groupID is lane / 4 and threadID_in_group is lane % 4.
template <int Depth, class Decode, class Accumulate>
void multiply(std::span<Registers, kLanes> lanes, Decode decode, Accumulate accumulate) {
  constexpr int kPacked = Depth / 8;
  using Value = decltype(decode(0, 0));
  Value a[16][Depth];
  Value b[8][Depth];
  for (int lane = 0; lane < kLanes; ++lane) {
    for (int i = 0; i < 4 * kPacked; ++i) {
      const int word = i / kPacked;
      const int along = lane % 4 * kPacked + i % kPacked;
      a[lane / 4 + word % 2 * 8][along + word / 2 * (Depth / 2)] =
          decode(lanes[lane].a[word], i % kPacked);
      if (word >= 2) continue;
      b[lane / 4][along + word * (Depth / 2)] = decode(lanes[lane].b[word], i % kPacked);
    }
  }
  for (int lane = 0; lane < kLanes; ++lane) {
    for (int i = 0; i < 4; ++i) {
      const int row = lane / 4 + i / 2 * 8;
      const int column = lane % 4 * 2 + i % 2;
      Value sum = 0;
      for (int k = 0; k < Depth; ++k) sum += a[row][k] * b[column][k];
      lanes[lane].c[i] = accumulate(lanes[lane].c[i], sum);
    }
  }
}

}  // namespace

bool run_grid(Index groups, int threads, const std::function<void()>& kernel) {
  running_kernel = &kernel;
  int8_is_faulty = has_fault("int8");
  tf32_is_faulty = has_fault("tf32");
  for (group_index.z = 0; group_index.z < groups.z; ++group_index.z) {
    for (group_index.y = 0; group_index.y < groups.y; ++group_index.y) {
      for (group_index.x = 0; group_index.x < groups.x; ++group_index.x) {
        if (!run_group(threads)) return false;
      }
    }
  }
  return true;
}

void wait_for_group() { pause(State::kAtBarrier); }

Registers run_with_warp(WarpInstruction instruction, const Registers& own) {
  const unsigned index = thread_index.x;
  all_threads[index].instruction = instruction;
  all_registers[index] = own;
  pause(State::kAtInstruction);
  return all_registers[index];
}

// The fault is the least there can be: one sum is off by one.
void multiply_int8(std::span<Registers, kLanes> lanes) {
  multiply<32>(
      lanes, [](uint32_t word, int i) { return int{static_cast<int8_t>(word >> (8 * i))}; },
      [](uint32_t old, int sum) { return old + sum; });
  if (int8_is_faulty) ++lanes.front().c.front();
}

// The manual leaves the rounding open. Cards are reported to cut sums off, so this does. The fault
// keeps 12 bits of them.
void multiply_tf32(std::span<Registers, kLanes> lanes) {
  multiply<8>(
      lanes,
      [](uint32_t word, int /*i*/) { return double{std::bit_cast<float>(word >> 13 << 13)}; },
      [](uint32_t old, double sum) {
        const int dropped = tf32_is_faulty ? 41 : 29;
        const auto exact = std::bit_cast<uint64_t>(std::bit_cast<float>(old) + sum);
        return std::bit_cast<uint32_t>(
            static_cast<float>(std::bit_cast<double>(exact >> dropped << dropped)));
      });
}

void shuffle_xor(std::span<Registers, kLanes> lanes) {
  for (int lane = 0; lane < kLanes; ++lane) lanes[lane].c[0] = lanes[lane ^ lanes[lane].b[0]].a[0];
}

void reduce_max(std::span<Registers, kLanes> lanes) {
  uint32_t largest = 0;
  for (const Registers& lane : lanes) largest = std::max(largest, lane.a[0]);
  for (Registers& lane : lanes) lane.c[0] = largest;
}

}  // namespace octavo::mock
