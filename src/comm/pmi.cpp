#include "comm/pmi.h"

#include <fmt/core.h>
#include <sys/socket.h>

#include <cerrno>
#include <sstream>

namespace octavo {
namespace {

// A line is words of the form NAME=VALUE.
std::map<std::string, std::string> read_fields(std::string_view line) {
  std::map<std::string, std::string> fields;
  std::istringstream words{std::string(line)};
  for (std::string word; words >> word;) {
    const size_t equals = word.find('=');
    if (equals != std::string::npos) fields[word.substr(0, equals)] = word.substr(equals + 1);
  }
  return fields;
}

// Gives up if the launcher has gone.
void skip_line(int socket) {
  for (char byte = 0; byte != '\n';) {
    const ssize_t size = ::recv(socket, &byte, 1, 0);
    if (size == 0 || (size < 0 && errno != EINTR)) return;
  }
}

}  // namespace

void take_leave_of_launcher(int socket) {
  for (const std::string_view line : {"cmd=barrier_in\n", "cmd=finalize\n"}) {
    ::send(socket, line.data(), line.size(), MSG_NOSIGNAL);
    skip_line(socket);
  }
}

PmiServer::PmiServer(int count) : count_(count), finished_(count) {
  // From machine 0 on, one machine has `count` ranks.
  values_["PMI_process_mapping"] = fmt::format("(vector,(0,1,{}))", count);
}

std::optional<std::vector<PmiServer::Reply>> PmiServer::answer(int rank, std::string_view line) {
  auto fields = read_fields(line);
  const std::string& command = fields["cmd"];
  const auto reply = [rank](const std::string& text) {
    return std::vector<Reply>{{rank, fmt::format("cmd={}\n", text)}};
  };
  if (command == "init") return reply("response_to_init pmi_version=1 pmi_subversion=1 rc=0");
  if (command == "get_maxes") return reply("maxes kvsname_max=256 keylen_max=64 vallen_max=1024");
  if (command == "get_appnum") return reply("appnum appnum=0");
  if (command == "get_my_kvsname") return reply("my_kvsname kvsname=octavo");
  if (command == "get_universe_size") return reply(fmt::format("universe_size size={}", count_));
  if (command == "barrier_in") return enter_barrier();
  if (command == "put") {
    values_[fields["key"]] = fields["value"];
    return reply("put_result rc=0 msg=success");
  }
  if (command == "get") {
    const auto found = values_.find(fields["key"]);
    if (found == values_.end()) return reply("get_result rc=-1 msg=not_found value=unknown");
    return reply("get_result rc=0 msg=success value=" + found->second);
  }
  if (command == "finalize") {
    finished_[rank] = true;
    return reply("finalize_ack");
  }
  return std::nullopt;
}

std::vector<PmiServer::Reply> PmiServer::enter_barrier() {
  std::vector<Reply> replies;
  if (++in_barrier_ < count_) return replies;
  in_barrier_ = 0;
  for (int rank = 0; rank < count_; ++rank) replies.push_back({rank, "cmd=barrier_out\n"});
  return replies;
}

}  // namespace octavo
