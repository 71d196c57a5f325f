// PMI-1, the lines of text that MPICH's ranks trade with their launcher to find one another.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace octavo {

// A rank's last lines: it waits for all the others, and says that its exit will be no failure.
void take_leave_of_launcher(int socket);

// The launcher's side. With it the process that the user started can be rank 0, and keep its
// terminal, signals and exit status, which it could not behind mpirun. All ranks are on one
// machine.
class PmiServer {
 public:
  struct Reply {
    int rank = 0;
    std::string line;
  };

  explicit PmiServer(int count);

  // `line` comes from `rank`, without its newline. Empty if the rank gives up, or asks for
  // something that is not served.
  std::optional<std::vector<Reply>> answer(int rank, std::string_view line);
  // Whether the rank has said that it will exit.
  bool has_finished(int rank) const { return finished_[rank]; }

 private:
  std::vector<Reply> enter_barrier();

  int count_;
  int in_barrier_ = 0;
  std::vector<bool> finished_;
  std::map<std::string, std::string> values_;
};

}  // namespace octavo
