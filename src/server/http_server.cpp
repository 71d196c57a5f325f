#include "server/http_server.h"

#include <algorithm>
#include <array>
#include <atomic>
#include <boost/asio/io_context.hpp>
#include <boost/asio/ip/tcp.hpp>
#include <boost/asio/post.hpp>
#include <boost/asio/signal_set.hpp>
#include <boost/asio/steady_timer.hpp>
#include <boost/asio/thread_pool.hpp>
#include <csignal>
#include <tuple>
#include <unordered_set>

#include "base/error.h"
#include "base/log.h"
#include "server/http_framing.h"

namespace octavo {
namespace {

namespace asio = boost::asio;
using asio::ip::tcp;
using boost::system::error_code;

// Mostly asleep. Several, so that one huge request does not hold up the small ones behind it.
constexpr size_t kWorkers = 4;
constexpr size_t kReadBytes = size_t{16} << 10;
constexpr std::chrono::milliseconds kAcceptRetryTime{50};

class Connection;

// What connections share. Only the two executors may be used off the network thread.
struct Network {
  HttpLimits limits;
  asio::io_context io{1};
  asio::thread_pool workers{kWorkers};
  HttpHandler* handler = nullptr;
  std::unordered_set<std::shared_ptr<Connection>> connections;
};

// One client, on the network thread. A read is pending also while a request is being answered,
// which is how a departure is seen at once.
class Connection : public std::enable_shared_from_this<Connection> {
 public:
  Connection(Network& network, tcp::socket socket)
      : network_(network),
        socket_(std::move(socket)),
        timer_(network.io),
        reader_(network.limits) {}

  void start() {
    error_code ignored;
    std::ignore = socket_.set_option(tcp::no_delay(true), ignored);
    restart_timer();
    read();
  }

  void close() {
    if (closed_.exchange(true)) return;
    error_code ignored;
    std::ignore = socket_.close(ignored);
    timer_.cancel();
    if (const auto callback = std::exchange(on_departure_, {})) callback();
    network_.connections.erase(shared_from_this());
  }

 private:
  class Reply;
  // A connection that is closing still reads, and discards: closing a socket with unread bytes
  // resets it, and the client would lose the last reply.
  enum class State { kReading, kAnswering, kFlushing, kClosing };

  // One connection's failure, such as running out of memory, must not end the server.
  void guarded(const std::function<void()>& work) {
    try {
      work();
    } catch (const std::exception& error) {
      log_error("A connection was closed after an error: {}", error.what());
      asio::post(network_.io, [self = shared_from_this()] { self->close(); });
    }
  }

  // Requests sent ahead of their turn are buffered only so far. TCP holds back the rest.
  void read() {
    if (reading_ || (state_ != State::kClosing && reader_.unread_bytes() > read_ahead_bytes())) {
      return;
    }
    reading_ = true;
    socket_.async_read_some(asio::buffer(input_),
                            [self = shared_from_this()](error_code error, size_t size) {
                              if (error || self->closed_) return self->close();
                              self->guarded([&] { self->received({self->input_.data(), size}); });
                            });
  }

  void received(std::string_view bytes) {
    reading_ = false;
    if (state_ != State::kClosing) reader_.append(bytes);
    if (state_ == State::kReading) parse();
    read();
  }

  size_t read_ahead_bytes() const { return 2 * network_.limits.header_bytes; }

  void parse();

  void refuse(int status, const std::string& message) {
    framing_ = {};
    write(framing_.whole(network_.handler->refusal(status, message)));
    end_reply();
  }

  void write(std::string bytes) {
    if (queued_.empty()) {
      queued_ = std::move(bytes);
    } else {
      queued_ += bytes;
    }
    if (sending_.empty() && !queued_.empty()) write_more();
  }

  void write_more() {
    if (sent_bytes_ == sending_.size()) {
      sending_ = std::exchange(queued_, {});
      sent_bytes_ = 0;
    }
    if (sending_.empty()) return flushed();
    restart_timer();
    socket_.async_write_some(asio::buffer(sending_) + sent_bytes_,
                             [self = shared_from_this()](error_code error, size_t size) {
                               if (error || self->closed_) return self->close();
                               self->sent_bytes_ += size;
                               self->guarded([&] { self->write_more(); });
                             });
  }

  void end_reply() {
    ++replies_ended_;
    on_departure_ = {};
    state_ = State::kFlushing;
    if (sending_.empty()) flushed();
  }

  // The next request is read only now, so that a client who never reads cannot pile up replies.
  void flushed() {
    if (state_ != State::kFlushing) return;
    restart_timer();
    state_ = framing_.keep_alive ? State::kReading : State::kClosing;
    if (state_ == State::kReading) {
      parse();
    } else {
      error_code ignored;
      std::ignore = socket_.shutdown(tcp::socket::shutdown_send, ignored);
    }
    read();
  }

  void restart_timer() {
    timer_.expires_after(network_.limits.idle_time);
    timer_.async_wait([self = shared_from_this()](error_code error) {
      // A wait that had already ended cannot be cancelled, hence the look at the clock.
      if (error || self->closed_ || self->timer_.expiry() > std::chrono::steady_clock::now())
        return;
      self->guarded([&] { self->timed_out(); });
    });
  }

  void timed_out() {
    if (!sending_.empty()) return close();
    if (state_ == State::kAnswering) return;
    if (state_ != State::kReading || !reader_.within_request()) return close();
    refuse(408, "The rest of the request did not arrive in time.");
  }

  Network& network_;
  tcp::socket socket_;
  asio::steady_timer timer_;
  RequestReader reader_;
  std::array<char, kReadBytes> input_{};
  State state_ = State::kReading;
  bool reading_ = false;
  std::atomic<bool> closed_ = false;

  ReplyFraming framing_;
  uint64_t replies_ended_ = 0;
  std::function<void()> on_departure_;
  std::string queued_;
  std::string sending_;
  size_t sent_bytes_ = 0;
};

// Carries each call over to the network thread.
class Connection::Reply final : public Exchange {
 public:
  explicit Reply(std::shared_ptr<Connection> connection)
      : connection_(std::move(connection)), number_(connection_->replies_ended_) {}

  void reply(HttpReply reply) override {
    while_open([reply = std::move(reply)](Connection& connection) {
      connection.write(connection.framing_.whole(reply));
      connection.end_reply();
    });
  }

  void start_stream(HttpHeaders headers) override {
    while_open([headers = std::move(headers)](Connection& connection) {
      connection.framing_.keep_alive &= connection.framing_.knows_chunks;
      connection.write(connection.framing_.stream_head(headers));
    });
  }

  void send(std::string bytes) override {
    while_open([bytes = std::move(bytes)](Connection& connection) {
      connection.write(connection.framing_.stream_piece(bytes));
    });
  }

  void end_stream() override {
    while_open([](Connection& connection) {
      connection.write(connection.framing_.stream_end());
      connection.end_reply();
    });
  }

  void on_departure(std::function<void()> callback) override {
    before_end([callback = std::move(callback)](Connection& connection) {
      if (connection.closed_) return callback();
      connection.on_departure_ = callback;
    });
  }

  void defer(Lane lane, std::function<void()> work) override {
    auto task = [connection = connection_, work = std::move(work)] {
      if (!connection->closed_) connection->guarded(work);
    };
    if (lane == Lane::kWorker) return asio::post(connection_->network_.workers, std::move(task));
    asio::post(connection_->network_.io, std::move(task));
  }

 private:
  using Action = std::function<void(Connection&)>;

  void before_end(Action action) const {
    asio::post(connection_->network_.io,
               [connection = connection_, number = number_, action = std::move(action)] {
                 if (connection->replies_ended_ != number) return;
                 connection->guarded([&] { action(*connection); });
               });
  }

  void while_open(Action action) const {
    before_end([action = std::move(action)](Connection& connection) {
      if (!connection.closed_) action(connection);
    });
  }

  std::shared_ptr<Connection> connection_;
  uint64_t number_;
};

void Connection::parse() {
  RequestReader::Result result = reader_.next();
  if (auto* complete = std::get_if<RequestReader::Complete>(&result)) {
    state_ = State::kAnswering;
    framing_ = complete->framing;
    network_.handler->handle(std::move(complete->request),
                             std::make_shared<Reply>(shared_from_this()));
  } else if (const auto* refused = std::get_if<RequestReader::Refused>(&result)) {
    refuse(refused->status, refused->message);
  } else if (std::holds_alternative<RequestReader::NeedsContinue>(result)) {
    write("HTTP/1.1 100 Continue\r\n\r\n");
  } else if (std::holds_alternative<RequestReader::NeedsBody>(result)) {
    restart_timer();
  }
}

tcp::endpoint resolve(asio::io_context& io, const std::string& host, uint16_t port) {
  error_code error;
  const auto found =
      tcp::resolver(io).resolve(host, std::to_string(port), tcp::resolver::numeric_service, error);
  if (error || found.empty()) {
    throw_input_error("--host {}: {}. Give an address of this machine.", host, error.message());
  }
  const auto version_4 = std::find_if(found.begin(), found.end(), [](const auto& entry) {
    return entry.endpoint().address().is_v4();
  });
  return (version_4 == found.end() ? found.begin() : version_4)->endpoint();
}

}  // namespace

class HttpServer::Listener {
 public:
  Listener(const std::string& host, uint16_t port, HttpLimits limits) : network_{limits} {
    endpoint_ = resolve(network_.io, host, port);
    error_code error;
    if (!acceptor_.open(endpoint_.protocol(), error) &&
        !acceptor_.set_option(tcp::acceptor::reuse_address(true), error) &&
        !acceptor_.bind(endpoint_, error) &&
        !acceptor_.listen(tcp::acceptor::max_listen_connections, error)) {
      endpoint_ = acceptor_.local_endpoint();
    } else if (error == asio::error::address_in_use) {
      throw_input_error(
          "Port {} on {} is already in use. Stop the program that has it, or choose another with "
          "--port.",
          port, host);
    } else {
      throw_input_error("Cannot listen on port {} of {}: {}. Check --host and --port.", port, host,
                        error.message());
    }
  }

  const tcp::endpoint& endpoint() const { return endpoint_; }

  void stop_on_signals() {
    signals_.add(SIGINT);
    signals_.add(SIGTERM);
    signals_.async_wait([this](error_code error, int /*signal*/) {
      if (!error) stop();
    });
  }

  void run(HttpHandler& handler) {
    network_.handler = &handler;
    accept();
    network_.io.run();
    network_.workers.join();
  }

  void stop() {
    asio::post(network_.io, [this] {
      error_code ignored;
      std::ignore = acceptor_.close(ignored);
      retry_timer_.cancel();
      signals_.cancel();
      signals_.clear();
      for (const auto& connection : std::exchange(network_.connections, {})) connection->close();
    });
  }

 private:
  void accept() {
    acceptor_.async_accept([this](error_code error, tcp::socket socket) {
      if (!acceptor_.is_open()) return;
      if (error) return accept_later(error);
      const auto connection = std::make_shared<Connection>(network_, std::move(socket));
      network_.connections.insert(connection);
      connection->start();
      accept();
    });
  }

  // Out of descriptors, most likely. The client stays in the kernel's queue until one is free.
  void accept_later(error_code error) {
    const auto now = std::chrono::steady_clock::now();
    if (now >= next_warning_) {
      log_warning("New connections must wait: {}. See `ulimit -n`.", error.message());
      next_warning_ = now + std::chrono::minutes(1);
    }
    retry_timer_.expires_after(kAcceptRetryTime);
    retry_timer_.async_wait([this](error_code cancelled) {
      if (!cancelled) accept();
    });
  }

  Network network_;
  tcp::endpoint endpoint_;
  tcp::acceptor acceptor_{network_.io};
  asio::steady_timer retry_timer_{network_.io};
  asio::signal_set signals_{network_.io};
  std::chrono::steady_clock::time_point next_warning_;
};

HttpServer::HttpServer(const std::string& host, uint16_t port, HttpLimits limits)
    : listener_(std::make_unique<Listener>(host, port, limits)) {}

HttpServer::~HttpServer() = default;

uint16_t HttpServer::port() const { return listener_->endpoint().port(); }

std::string HttpServer::url() const {
  const asio::ip::address address = listener_->endpoint().address();
  if (address.is_v6()) {
    return fmt::format("http://[{}]:{}", address.is_unspecified() ? "::1" : address.to_string(),
                       port());
  }
  return fmt::format("http://{}:{}", address.is_unspecified() ? "127.0.0.1" : address.to_string(),
                     port());
}

void HttpServer::stop_on_signals() { listener_->stop_on_signals(); }

void HttpServer::run(HttpHandler& handler) { listener_->run(handler); }

void HttpServer::stop() { listener_->stop(); }

}  // namespace octavo
