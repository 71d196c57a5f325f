#include "server/error_reply.h"

#include <new>
#include <nlohmann/json.hpp>

#include "base/json.h"
#include "base/log.h"
#include "engine/request.h"

namespace octavo {
namespace {

const char* error_type(int status) {
  if (status == 401) return "AuthenticationError";
  if (status == 403) return "PermissionDeniedError";
  if (status == 404) return "NotFoundError";
  if (status == 503) return "ServiceUnavailableError";
  return status < 500 ? "BadRequestError" : "InternalServerError";
}

const char* anthropic_error_type(int status) {
  if (status == 401) return "authentication_error";
  if (status == 403) return "permission_error";
  if (status == 404) return "not_found_error";
  if (status == 413) return "request_too_large";
  if (status == 503) return "overloaded_error";
  return status < 500 ? "invalid_request_error" : "api_error";
}

}  // namespace

ApiError error_of(const Update& update) {
  if (update.request_at_fault) return {400, update.error};
  if (update.finish_reason == FinishReason::kError) return {500, update.error};
  return {503, kStopping};
}

ApiError to_api_error(const std::exception& error) {
  if (const auto* api = dynamic_cast<const ApiError*>(&error)) return *api;
  if (dynamic_cast<const ContextLengthError*>(&error) != nullptr) {
    return {400, error.what(), "input_tokens", "context_length_exceeded"};
  }
  if (const auto* request = dynamic_cast<const RequestError*>(&error)) {
    return {400, error.what(), request->param()};
  }
  if (dynamic_cast<const InputError*>(&error) != nullptr) return {400, error.what()};
  if (dynamic_cast<const QueueFullError*>(&error) != nullptr) return {503, error.what()};
  log_error("A request failed: {}", error.what());
  if (dynamic_cast<const std::bad_alloc*>(&error) != nullptr) {
    return {503, "The server is out of memory. Try again later."};
  }
  return {500, "The server failed on this request. Its log says why."};
}

std::string error_json(const ApiError& error) {
  Json body;
  body["error"] = {{"message", error.what()},
                   {"type", error_type(error.status())},
                   {"param", error.param().empty() ? Json() : Json(error.param())},
                   {"code", error.code().empty() ? Json(error.status()) : Json(error.code())}};
  return dump_json(body);
}

std::string anthropic_error_json(const ApiError& error) {
  Json body;
  body["type"] = "error";
  body["error"] = {{"type", anthropic_error_type(error.status())}, {"message", error.what()}};
  if (!error.code().empty()) body["error"]["details"]["error_code"] = error.code();
  return dump_json(body);
}

HttpReply error_reply(const ApiError& error, std::string_view path) {
  const bool is_anthropic = path.starts_with("/v1/messages");
  return json_reply(is_anthropic ? anthropic_error_json(error) : error_json(error), error.status());
}

HttpReply json_reply(std::string json, int status) {
  return {status, {{"content-type", "application/json"}}, std::move(json)};
}

}  // namespace octavo
