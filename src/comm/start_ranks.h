#pragma once

#include <memory>

#include "comm/alarm.h"
#include "comm/transport.h"

namespace octavo {

// Whether mpirun has started this process and others.
bool launched_among_several();

// Joins the ranks that mpirun has started, however many they are. Otherwise forks so that there
// are `count`, and returns in each, with the caller as rank 0; no other thread may be running.
//
// Ranks above 0 ignore SIGINT and SIGTERM, so that a signal to all lets rank 0 finish its work.
// `alarm` is raised when a rank is lost, and must outlive the result. Throws an InputError.
std::unique_ptr<Transport> start_ranks(int count, Alarm& alarm);

// The two ways.
std::unique_ptr<Transport> fork_ranks(int count, Alarm& alarm);
std::unique_ptr<Transport> join_launched_ranks(Alarm& alarm);

}  // namespace octavo
