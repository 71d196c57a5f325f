#pragma once

#include <span>
#include <string>
#include <string_view>

#include "bench/saved_record.h"

namespace octavo::bench {

// How every report begins.
std::string_view report_opening();

// One page without scripts, which asks no server for anything. Throws an InputError for a field of
// the wrong type.
std::string html_report(std::span<const SavedRecord> records);

// Two parts of it: the plots of decode and prefill, and all that follows the plots.
std::string speed_plots(std::span<const SavedRecord> records);
std::string speed_details(std::span<const SavedRecord> records);

}  // namespace octavo::bench
