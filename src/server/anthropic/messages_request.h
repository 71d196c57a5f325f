#pragma once

#include "server/chat_request.h"
#include "server/route.h"

namespace octavo {

// From the body of Anthropic's /v1/messages. Throws a RequestError or ApiError.
ChatRequest read_messages_body(const JsonField& body, const ServedModel& model);

}  // namespace octavo
