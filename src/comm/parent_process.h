#pragma once

#include <sys/types.h>

namespace octavo {

// From now on this process gets `signal` when `parent` ends, and at once if it has ended. For the
// main thread.
void signal_at_death_of(pid_t parent, int signal);

// Kills this process. mpirun tells other hosts of a rank that was killed, but not of one that has
// exited, whatever its status.
[[noreturn]] void end_all_ranks();

// mpirun answers one rank's death with SIGKILL for all, which would cut rank 0 off before it could
// tell its clients. So this forks, and returns only in the child, which is out of mpirun's reach
// and at first dies with the parent. The parent stands in for it: it passes on SIGINT and SIGTERM,
// and calls end_all_ranks when the child ends. Gives its id. No other thread may be running.
pid_t leave_stand_in();
// After this it only exits with the child's status.
void release_stand_in(pid_t stand_in);

}  // namespace octavo
