// One record, or several side by side, as tables that a terminal and a page both show.
#pragma once

#include <span>
#include <string>
#include <vector>

#include "bench/saved_record.h"

namespace octavo::bench {

struct Table {
  using Row = std::vector<std::string>;

  std::string title;
  // Empty, or as long as each row.
  Row heading;
  std::vector<Row> rows;
  // Sentences that belong under it.
  std::vector<std::string> notes;
};

// Throws an InputError for a field of the wrong type.
std::vector<Table> make_tables(std::span<const SavedRecord> records);

std::string to_text(std::span<const Table> tables);

// With three significant digits, or all of those before the point.
std::string format_figure(double value);

}  // namespace octavo::bench
