#pragma once

#include <sys/types.h>

#include <atomic>
#include <string>
#include <thread>
#include <vector>

#include "comm/alarm.h"
#include "comm/descriptor.h"
#include "comm/pmi.h"

namespace octavo {

// Does mpirun's job for forked ranks, on a thread of rank 0: it answers their PMI requests, and
// when one dies it ends the rest and raises the alarm.
class Supervisor {
 public:
  struct Member {
    // 0 for this process, and for one that has been waited for.
    pid_t process = 0;
    // The other end is the rank's PMI_FD, which closes when the rank dies.
    Descriptor socket;
    std::string unfinished_line;
    bool gave_up = false;
  };

  // `members` are by rank.
  Supervisor(std::vector<Member> members, Alarm& alarm);
  // Leaves no child process.
  ~Supervisor();
  Supervisor(const Supervisor&) = delete;
  Supervisor& operator=(const Supervisor&) = delete;

 private:
  void watch();
  bool serve(int rank);
  std::string end_process(int rank);
  void end_all();

  std::vector<Member> members_;
  Alarm& alarm_;
  PmiServer pmi_;
  std::atomic<bool> ending_ = false;
  std::thread thread_;
};

}  // namespace octavo
