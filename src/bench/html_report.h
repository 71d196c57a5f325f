#pragma once

#include <span>
#include <string>

#include "bench/saved_record.h"

namespace octavo::bench {

// One page without scripts, which asks no server for anything. Throws an InputError for a field of
// the wrong type.
std::string html_report(std::span<const SavedRecord> records);

}  // namespace octavo::bench
