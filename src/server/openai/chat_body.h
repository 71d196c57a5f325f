#pragma once

#include "server/chat_request.h"
#include "server/route.h"

namespace octavo {

// From the body of /v1/chat/completions or /tokenize. Throws a RequestError.
ChatRequest read_chat_body(const JsonField& body, const ServedModel& model);

}  // namespace octavo
