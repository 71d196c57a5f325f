// Text from a file, a server or a client, cut between two characters to a length that suits a
// message.
#pragma once

#include <string>
#include <string_view>

namespace octavo {

// Its start, on one line.
std::string excerpt(std::string_view text);

// A shorter start in single quotes, for a name or a value. Control characters stay as they are.
std::string quoted_excerpt(std::string_view text);

// Its end, for a path.
std::string excerpt_of_end(std::string_view text);

}  // namespace octavo
