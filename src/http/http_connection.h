// Between the listener and its connections. Only those two include this header, and so Asio.
#pragma once

#include <array>
#include <boost/asio/io_context.hpp>
#include <boost/asio/ip/tcp.hpp>
#include <functional>
#include <memory>
#include <unordered_set>

#include "http/http_server.h"
#include "http/worker_pool.h"

namespace octavo {

// One client's connection. Only the network thread calls it.
class OpenConnection {
 public:
  virtual ~OpenConnection() = default;

  virtual void close() = 0;
  // Closes now if no request is open, and otherwise after its reply.
  virtual void close_when_idle() = 0;
  // The same, but an open request is told that the server stops, instead of its answer.
  virtual void give_up() = 0;
};

// What connections share. Only `io`, the workers and the budget may be used off the network thread.
struct Network {
  HttpLimits limits;
  boost::asio::io_context io{1};
  // For each Lane, and mostly asleep. Large requests go one at a time: they would take the cores
  // from the model, and the memory from each other.
  std::array<WorkerPool, 4> workers{WorkerPool(2), WorkerPool(2), WorkerPool(1), WorkerPool(8)};
  std::shared_ptr<MemoryBudget> budget;
  HttpHandler* handler = nullptr;
  std::function<void(const HttpRecord&)> observer;
  std::unordered_set<std::shared_ptr<OpenConnection>> connections;
  // Set while the server drains. Runs whenever a connection has closed.
  std::function<void()> after_close;
};

// The connection stays in `network.connections` until it closes.
void open_connection(Network& network, boost::asio::ip::tcp::socket socket);

}  // namespace octavo
