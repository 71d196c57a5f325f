#pragma once

#include <optional>
#include <string>
#include <vector>

#include "text/grammar/conjunction.h"

namespace octavo::grammar {

// The keys that an object may be written with, and the schemas of their values.
struct ObjectShape {
  struct Named {
    std::string name;
    Terms value;
    bool required = false;
  };
  // No key here is a named one, so a repeated key cannot give a named one a wrong value.
  struct Unnamed {
    Dfa keys;
    Terms value;
  };

  std::vector<Named> named;
  std::vector<Unnamed> unnamed;
  Count key_length;
  Count count;
};

// Empty if a required key cannot be written.
std::optional<ObjectShape> shape_object(const Conjunction& all, Patterns& patterns, Budget& budget);

}  // namespace octavo::grammar
