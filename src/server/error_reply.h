#pragma once

#include <exception>
#include <string>
#include <string_view>

#include "http/api_error.h"
#include "http/http.h"

namespace octavo {

struct Update;

inline constexpr const char* kStopping = "The server is stopping.";

// For one that ends a request as cancelled or failed.
ApiError error_of(const Update& update);

// An InputError is a 400, and a full queue a 503. Anything else is the server's own fault, and is
// logged.
ApiError to_api_error(const std::exception& error);

// In OpenAI's shape.
std::string error_json(const ApiError& error);
std::string anthropic_error_json(const ApiError& error);
// In the shape of the API that the request's path belongs to.
HttpReply error_reply(const ApiError& error, std::string_view path = {});

HttpReply json_reply(std::string json, int status = 200);

}  // namespace octavo
