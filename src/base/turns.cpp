#include "base/turns.h"

#include <algorithm>

namespace octavo {
namespace {

// Long beside the cost of waking threads and refilling caches, and short for a reader.
constexpr std::chrono::milliseconds kShortestTurn{10};

thread_local Turn* own_turn = nullptr;

}  // namespace

Turn::Turn(Turns& turns) : turns_(turns) {
  std::unique_lock lock(turns_.mutex_);
  used_ = turns_.level_;
  wait(lock);
  own_turn = this;
}

Turn::~Turn() {
  own_turn = nullptr;
  const std::lock_guard lock(turns_.mutex_);
  turns_.holder_ = nullptr;
  hand_on();
}

void Turn::wait(std::unique_lock<std::mutex>& lock) {
  turns_.waiting_.push_back(this);
  turns_.is_wanted_ = true;
  if (turns_.holder_ == nullptr) hand_on();
  turns_.changed_.wait(lock, [&] { return turns_.holder_ == this; });
  since_ = std::chrono::steady_clock::now();
}

void Turn::hand_on() {
  std::vector<Turn*>& waiting = turns_.waiting_;
  if (waiting.empty()) return;
  const auto next = std::ranges::min_element(waiting, {}, &Turn::used_);
  turns_.holder_ = *next;
  turns_.level_ = (*next)->used_;
  waiting.erase(next);
  turns_.is_wanted_ = !waiting.empty();
  turns_.changed_.notify_all();
}

void offer_turn() {
  Turn* const turn = own_turn;
  if (turn == nullptr || !turn->turns_.is_wanted_.load(std::memory_order_relaxed)) return;
  const auto held = std::chrono::steady_clock::now() - turn->since_;
  if (held < kShortestTurn) return;
  std::unique_lock lock(turn->turns_.mutex_);
  // Time in which nobody waited is not held against it.
  turn->used_ += std::min<std::chrono::steady_clock::duration>(held, 4 * kShortestTurn);
  turn->turns_.holder_ = nullptr;
  turn->wait(lock);
}

}  // namespace octavo
