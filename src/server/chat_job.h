#pragma once

#include "server/generation.h"

namespace octavo {

// Reads the body of a chat completion, which is also what the other chat APIs translate theirs to.
// Throws a RequestError.
Job read_chat_job(const JsonField& body, const ServedModel& model);

}  // namespace octavo
