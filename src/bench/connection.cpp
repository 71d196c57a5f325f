#include "bench/connection.h"

#include <algorithm>
#include <cstdlib>
#include <nlohmann/json.hpp>
#include <utility>

#include "base/excerpt.h"
#include "bench/event_stream.h"
#include "checkpoint/hub/http_client.h"

namespace octavo::bench {
namespace {

HubSettings http_settings(const Endpoint& endpoint) {
  const auto variable = [](const char* name) {
    const char* value = std::getenv(name);
    return std::string(value == nullptr ? "" : value);
  };
  return {.endpoint = endpoint.root,
          .token = endpoint.api_key,
          .ca_file = variable("SSL_CERT_FILE"),
          .ca_folder = variable("SSL_CERT_DIR")};
}

// Servers put it under `error`, `message` or `detail`, or send a page.
std::string error_message(const std::string& body) {
  Json value;
  try {
    value = parse_json(body, "");
  } catch (const InputError&) {
    return body;
  }
  for (const char* key : {"error", "message", "detail"}) {
    if (value.contains(key)) value = Json(value[key]);
  }
  return value.is_string() ? value.get<std::string>() : dump_json(value);
}

Refusal refusal_of(const Endpoint& endpoint, std::string_view path, const HttpResponse& response) {
  std::string message =
      fmt::format("{} answered {} with {}: '{}'.", endpoint.origin(), path, response.status,
                  endpoint.quote(error_message(response.error_body)));
  if (Refusal(response.status, "").blames_the_key()) {
    message += " Give its key in --api-key, or name a variable that holds it in --api-key-env.";
  }
  return {response.status, message};
}

bool drop_blamed_extension(const std::string& complaint, Json& body) {
  for (const char* field : {"ignore_eos", "chat_template_kwargs"}) {
    if (body.contains(field) && complaint.find(field) != std::string::npos) {
      body.erase(field);
      return true;
    }
  }
  return false;
}

}  // namespace

std::string Endpoint::origin() const { return origin_of(root); }

bool Endpoint::is_loopback() const {
  const std::string host = parts_of(root).host;
  return host == "localhost" || host == "[::1]" ||
         (host.starts_with("127.") && host.find_first_not_of("0123456789.") == std::string::npos);
}

std::string Endpoint::quote(std::string text) const {
  constexpr std::string_view kStandIn = "[key]";
  size_t at = api_key.empty() ? std::string::npos : text.find(api_key);
  for (; at != std::string::npos; at = text.find(api_key, at + kStandIn.size())) {
    text.replace(at, api_key.size(), kStandIn);
  }
  return excerpt(text);
}

std::string server_root(const std::string& url) {
  if (origin_of(url).empty()) {
    throw_input_error("expected an HTTP or HTTPS address, such as http://127.0.0.1:8000.");
  }
  if (url.find_first_of("@?#") != std::string::npos) {
    throw_input_error("leave out any password or query. A key goes in --api-key.");
  }
  std::string path = parts_of(url).path;
  for (const std::string_view end : {"/", "/completions", "/chat", "/v1"}) {
    if (path.ends_with(end)) path.resize(path.size() - end.size());
  }
  return origin_of(url) + path;
}

Connection::Connection(Endpoint endpoint)
    : endpoint_(std::move(endpoint)),
      http_(std::make_unique<HttpClient>(http_settings(endpoint_))) {
  // A proxy only tunnels HTTPS, but it reads plain HTTP.
  const bool key_is_readable =
      !endpoint_.api_key.empty() && endpoint_.origin().starts_with("http:");
  if (endpoint_.is_loopback() || key_is_readable) http_->use_no_proxy();
}

Connection::~Connection() = default;

Settings Connection::get(std::string_view path) { return post(path, nullptr); }

Settings Connection::post(std::string_view path, const Json& body) {
  return parse(path, fetch(path, body));
}

std::string Connection::fetch(std::string_view path, const Json& body) {
  std::string reply;
  send(path, body, [&](std::string_view piece) {
    if (reply.append(piece).size() <= kMaxReplyBytes) return;
    throw_input_error("The reply to {} has more than {} bytes.", path, kMaxReplyBytes);
  });
  return reply;
}

Clock::time_point Connection::stream(std::string_view path, const Json& body,
                                     const EventHandler& handler) {
  EventStream events;
  const auto read = [&](std::string_view piece) {
    const Clock::time_point arrived = Clock::now();
    for (const std::string& data : events.read(piece)) {
      if (data != "[DONE]") handler(parse(path, data), arrived);
    }
  };
  const Clock::time_point sent = send(path, body, read);
  // Some servers leave out the last blank line.
  read("\n\n");
  return sent;
}

Clock::time_point Connection::send(std::string_view path, Json body,
                                   const std::function<void(std::string_view)>& on_body) {
  for (;;) {
    const ClientRequest request{
        .url = endpoint_.root + std::string(path),
        .on_body = [&](int /*status*/, std::string_view piece) { on_body(piece); },
        .timeout = endpoint_.timeout,
        .json_body = body.is_null() ? "" : dump_json(body)};
    const Clock::time_point sent = Clock::now();
    const HttpResponse response = http_->send(request);
    if (response.succeeded()) return sent;
    if (response.status / 100 <= 2) {
      throw_input_error("{} gave no whole answer to {}: {}. Check that the server is running.",
                        endpoint_.origin(), path, response.failure);
    }
    if (response.status / 100 != 4 || !drop_blamed_extension(response.error_body, body)) {
      throw refusal_of(endpoint_, path, response);
    }
  }
}

Settings Connection::parse(std::string_view path, std::string_view text) const {
  const std::string origin = fmt::format("The reply to {}", path);
  Json value;
  try {
    value = parse_json(text, origin);
  } catch (const InputError&) {
    // The parser's own message quotes the text, with any key in it.
    throw_input_error("{} is not valid JSON: '{}'.", origin, endpoint_.quote(std::string(text)));
  }
  Settings reply = Settings::of(std::move(value), origin);
  if (reply.has("error")) {
    throw_input_error("{} is an error: '{}'.", origin,
                      endpoint_.quote(error_message(std::string(text))));
  }
  return reply;
}

}  // namespace octavo::bench
