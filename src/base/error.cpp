#include "base/error.h"

#include <cstdio>
#include <cstdlib>

namespace octavo {

void fail_check(const char* condition, const char* file, int line) {
  fmt::print(stderr, "{}:{}: internal check failed: {}. Please report this bug.\n", file, line,
             condition);
  std::abort();
}

}  // namespace octavo
