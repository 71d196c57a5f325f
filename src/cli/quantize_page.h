#pragma once

#include <span>

#include "bench/saved_record.h"
#include "quantize/output/report.h"

namespace octavo {

// One HTML file that compares a checkpoint with its original. `speeds` are the benchmarks of the
// original and then of the checkpoint. `notes` say why one is missing.
std::string quantize_page(const QuantizeReport& report, std::span<const bench::SavedRecord> speeds,
                          std::span<const std::string> notes);

}  // namespace octavo
