// The ids and times that the replies of every API carry.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "server/route.h"

namespace octavo {

// Seconds since 1970.
int64_t unix_time();

// The prefix and 16 hex digits.
std::string random_id(std::string_view prefix);
// The prefix and the client's own id for its request, or else a random one.
std::string reply_id(const Asked& asked, std::string_view prefix);

}  // namespace octavo
