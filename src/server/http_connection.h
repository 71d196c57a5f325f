// Between the listener and its connections. Only those two include this header, and so Asio.
#pragma once

#include <boost/asio/io_context.hpp>
#include <boost/asio/ip/tcp.hpp>
#include <boost/asio/thread_pool.hpp>
#include <functional>
#include <memory>
#include <unordered_set>

#include "server/http_server.h"

namespace octavo {

// One client's connection. Only the network thread calls it.
class OpenConnection {
 public:
  virtual ~OpenConnection() = default;

  virtual void close() = 0;
  // Closes now if no request is open, and otherwise after its reply.
  virtual void close_when_idle() = 0;
};

// What connections share. Only the two executors may be used off the network thread.
struct Network {
  // Mostly asleep. Several, so that one huge request does not hold up the small ones behind it.
  static constexpr size_t kWorkers = 4;

  HttpLimits limits;
  boost::asio::io_context io{1};
  boost::asio::thread_pool workers{kWorkers};
  HttpHandler* handler = nullptr;
  std::function<void(const HttpRecord&)> observer;
  std::unordered_set<std::shared_ptr<OpenConnection>> connections;
  // Set while the server drains. Runs whenever a connection has closed.
  std::function<void()> after_close;
};

// The connection stays in `network.connections` until it closes.
void open_connection(Network& network, boost::asio::ip::tcp::socket socket);

}  // namespace octavo
