#pragma once

#include <sys/types.h>

#include <string>

#include "engine/engine_options.h"

namespace octavo {

// `octavo serve` on a free loopback port, in a process of its own, so that its peak memory is its
// alone. It ends with this object, and also if this process is killed.
class ChildServer {
 public:
  // Call it while the process has one thread. Returns once the server is ready, or throws the
  // InputError that stopped it.
  explicit ChildServer(const EngineOptions& options);
  ~ChildServer() { stop(); }
  ChildServer(const ChildServer&) = delete;
  ChildServer& operator=(const ChildServer&) = delete;

  const std::string& url() const { return url_; }
  pid_t process_id() const { return process_id_; }

 private:
  void stop() const;

  pid_t process_id_ = 0;
  std::string url_;
};

}  // namespace octavo
