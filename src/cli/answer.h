#pragma once

#include <atomic>
#include <string>

#include "engine/request.h"

namespace octavo {

class Engine;

// Streams the answer to stdout, ends it with a speed line on stderr, and returns its text. Setting
// `interrupted` cuts it short. Throws an InputError.
std::string print_answer(Engine& engine, Request request, const std::atomic<bool>& interrupted);

}  // namespace octavo
