#pragma once

namespace octavo {

// Both take a value that is not negative.

template <class Integer>
constexpr Integer divide_up(Integer value, Integer divisor) {
  return value / divisor + (value % divisor != 0 ? 1 : 0);
}

template <class Integer>
constexpr Integer round_up(Integer value, Integer multiple) {
  return divide_up(value, multiple) * multiple;
}

}  // namespace octavo
