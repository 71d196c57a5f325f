// Several models on the same cores. Running at once, each one's loops would wait for whichever of
// its threads the system had put aside. So they take turns, and each gets the same time.
#pragma once

#include <atomic>
#include <chrono>
#include <condition_variable>
#include <mutex>
#include <vector>

namespace octavo {

class Turn;

class Turns {
 private:
  friend class Turn;
  friend void offer_turn();

  std::mutex mutex_;
  std::condition_variable changed_;
  const Turn* holder_ = nullptr;
  std::vector<Turn*> waiting_;
  std::atomic<bool> is_wanted_ = false;
  // The account of whoever had the cores last. One who arrives starts from here, so that being idle
  // saves nothing up.
  std::chrono::steady_clock::duration level_{};
};

// The calling thread has the cores while this lives, except inside `offer_turn`.
class Turn {
 public:
  explicit Turn(Turns& turns);
  ~Turn();
  Turn(const Turn&) = delete;
  Turn& operator=(const Turn&) = delete;

 private:
  friend void offer_turn();

  void wait(std::unique_lock<std::mutex>& lock);
  void hand_on();

  Turns& turns_;
  std::chrono::steady_clock::duration used_{};
  std::chrono::steady_clock::time_point since_;
};

// Lets those go first who have had less time. Does nothing on a thread without a Turn.
void offer_turn();

}  // namespace octavo
