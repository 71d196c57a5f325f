// What the parts of a request take from the memory budget. These are estimates from above, with
// room for vectors that double, since the memory must be reserved before it is allocated.
#pragma once

#include <cstddef>
#include <string_view>

#include "engine/request.h"

namespace octavo {

class Engine;
struct Job;

// To parse a body, translate it, render it and tokenize it.
size_t reading_bytes(std::string_view body);

// Held from a job's start to its end: each choice's copy of the request, its prompt's logprobs, and
// what the reply repeats of the body.
size_t job_bytes(const Job& job, size_t body_bytes);

// The same for its pictures, and what the tower makes of them.
size_t images_bytes(const Job& job, const Engine& engine);

struct ReplyCost {
  // Of the tokens, text and logprobs as the engine gives them.
  size_t kept_bytes = 0;
  // More, while they are written as JSON.
  size_t writing_bytes = 0;
};

// Of one update in a whole reply.
ReplyCost cost_of(const Update& update);
// To write the logprobs of a whole reply, if each choice goes on to its `max_tokens`.
size_t logprobs_writing_bytes(const Job& job);

}  // namespace octavo
