#pragma once

#include <iostream>
#include <nlohmann/json.hpp>

#include "base/error.h"
#include "base/json.h"

namespace octavo {

// Each line of stdin is a JSON request with an "action", and each line of stdout is
// {"result": ...} or, for an InputError, {"error": "..."}. Returns the exit status.
template <class Answer>
int answer_lines(Answer answer) try {
  std::ios::sync_with_stdio(false);
  for (std::string line; std::getline(std::cin, line);) {
    Json reply;
    try {
      reply = {{"result", answer(parse_json(line, "request"))}};
    } catch (const InputError& error) {
      reply = {{"error", error.what()}};
    }
    std::cout << dump_json(reply) << '\n' << std::flush;
  }
  return 0;
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}

}  // namespace octavo
