#pragma once

#include <string_view>

#include "server/chat_request.h"
#include "server/responses/responses_tools.h"
#include "server/route.h"

namespace octavo {

// From the body of /v1/responses. Throws a RequestError or ApiError.
ChatRequest read_responses_body(const JsonField& body, const ServedModel& model,
                                DeclaredTools& declared);

// Whether the body's `include` lists this.
bool includes(const JsonField& body, std::string_view extra);

}  // namespace octavo
