#pragma once

#include <string>

#include "base/error.h"

namespace octavo {

// The message of the InputError that `action` throws, or a text that no test expects.
template <class Action>
std::string input_error_of(Action action) {
  try {
    action();
  } catch (const InputError& error) {
    return error.what();
  }
  return "(nothing was thrown)";
}

}  // namespace octavo
