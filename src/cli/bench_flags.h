#pragma once

#include <string>
#include <string_view>

#include "cli/bench.h"
#include "cli/flag_table.h"

namespace octavo {

void add_flags(FlagTable& table, BenchCommand& command);

// After the values are read: refuses flags that exclude each other, reads the key's variables and
// fills in `model_flags`. Throws a UsageError.
void finish_flags(FlagTable& table, BenchCommand& command);

}  // namespace octavo
