#include "bench/tables.h"

#include <fmt/core.h>

#include <algorithm>
#include <functional>

namespace octavo::bench {
namespace {

using Records = std::span<const SavedRecord>;

constexpr const char* kUnknown = "-";

enum class Unit { kText, kCount, kFigure, kShare };

struct Line {
  const char* label;
  const char* path;
  Unit unit = Unit::kFigure;
};

constexpr Line kSetup[] = {
    {"Model", "model.hfId", Unit::kText},
    {"Engine", "engine.engineName", Unit::kText},
    {"Version", "engine.engineVersion", Unit::kText},
    {"Server", "server", Unit::kText},
    {"Quantization", "engine.quantization", Unit::kText},
    {"KV cache", "engineFlags.kvCacheDtype", Unit::kText},
    {"Processor", "hardware.cpu", Unit::kText},
    {"Device", "hardware.device", Unit::kText},
    {"Instruction set", "hardware.instructionSet", Unit::kText},
    {"Threads", "hardware.threads", Unit::kCount},
    {"Date", "createdAt", Unit::kText},
    {"Prompt tokens", "promptTokens", Unit::kCount},
    {"Output tokens", "outputTokens", Unit::kCount},
};

constexpr Line kSpeed[] = {
    {"First token, ms", "ttftMs"},    {"Prefill, tokens/s", "tokSPrefill"},
    {"Decode, tokens/s", "tokSOut"},  {"Total, tokens/s", "tokSTotal"},
    {"Peak memory, GB", "peakRamGb"}, {"Quality gates", "gates.status", Unit::kText},
};

constexpr Line kLimits[] = {
    {"Read bandwidth, GB/s", "limits.readGbS"},
    {"Int8, GOP/s", "limits.int8GopS"},
    {"FP32, GFLOP/s", "limits.fp32GflopS"},
    {"Decode, of bandwidth", "limits.decodeShare", Unit::kShare},
    {"Prefill, of arithmetic", "limits.prefillShare", Unit::kShare},
};

constexpr Line kLevel[] = {
    {"Streams", "concurrency", Unit::kCount},
    {"Tokens/s", "throughputOut"},
    {"TTFT p50", "ttftMs.p50"},
    {"p90", "ttftMs.p90"},
    {"p99", "ttftMs.p99"},
    {"ITL p50", "itlMs.p50"},
    {"p90", "itlMs.p90"},
    {"p99", "itlMs.p99"},
    {"Of arithmetic", "arithmeticShare", Unit::kShare},
};

constexpr Line kOperation[] = {
    {"Operation", "operation", Unit::kText},
    {"Prefill, ms", "prefillMs"},
    {"Decode, ms a token", "decodeMsPerToken"},
};

constexpr Line kGate[] = {
    {"Gate", "name", Unit::kText},
    {"Result", "status", Unit::kText},
    {"Detail", "detail", Unit::kText},
};

std::string cell(const Fields& fields, const Line& line) {
  if (line.unit == Unit::kText) {
    const std::string text = fields.text(line.path);
    return text.empty() ? kUnknown : text;
  }
  const std::optional<double> value = fields.number(line.path);
  if (!value) return kUnknown;
  if (line.unit == Unit::kShare) return fmt::format("{:.0f}%", 100 * *value);
  return line.unit == Unit::kCount ? fmt::format("{:.0f}", *value) : format_figure(*value);
}

std::string ratio_to_first(Records records, const SavedRecord& record, const Line& line) {
  if (line.unit != Unit::kFigure || &record == &records.front()) return "";
  const std::optional<double> value = record.fields.number(line.path);
  const double first = records.front().fields.number(line.path).value_or(0);
  return value && first > 0 ? fmt::format(" ({:.2f}x)", *value / first) : "";
}

// A column for each record. A line that none of them has is left out.
Table side_by_side(const char* title, Records records, std::span<const Line> lines) {
  Table table{.title = title};
  if (records.size() > 1) {
    table.heading = {""};
    for (const SavedRecord& record : records) table.heading.push_back(record.label);
  }
  for (const Line& line : lines) {
    Table::Row row = {line.label};
    for (const SavedRecord& record : records) {
      row.push_back(cell(record.fields, line) + ratio_to_first(records, record, line));
    }
    if (std::ranges::count(row, kUnknown) < std::ssize(records)) table.rows.push_back(row);
  }
  return table;
}

// A row for each entry of each record's list.
Table listed(const char* title, Records records, const char* path, std::span<const Line> columns) {
  const auto make_row = [&](const std::string& first, const auto& text_of) {
    Table::Row row;
    if (records.size() > 1) row.push_back(first);
    for (const Line& column : columns) row.push_back(text_of(column));
    return row;
  };
  Table table{.title = title, .heading = make_row("Record", std::mem_fn(&Line::label))};
  for (const SavedRecord& record : records) {
    for (const Fields& entry : record.fields.list(path)) {
      table.rows.push_back(
          make_row(record.label, [&](const Line& column) { return cell(entry, column); }));
    }
  }
  return table;
}

std::vector<std::string> cautions(Records records) {
  std::vector<std::string> notes;
  const auto size_of = [](const SavedRecord& record) {
    return std::pair(record.fields.number("promptTokens"), record.fields.number("outputTokens"));
  };
  if (std::ranges::count(records, size_of(records.front()), size_of) < std::ssize(records)) {
    notes.emplace_back("The workloads differ, so these ratios do not compare like with like.");
  }
  return notes;
}

size_t count_columns(std::string_view text) {
  return std::ranges::count_if(text, [](char byte) { return (byte & 0xC0) != 0x80; });
}

std::string to_text(const Table& table) {
  std::vector<Table::Row> rows = table.rows;
  if (!table.heading.empty()) rows.insert(rows.begin(), table.heading);
  std::vector<size_t> widths(rows.front().size());
  for (const Table::Row& row : rows) {
    for (size_t i = 0; i < row.size(); ++i) widths[i] = std::max(widths[i], count_columns(row[i]));
  }
  std::string text = table.title + '\n';
  for (const Table::Row& row : rows) {
    for (size_t i = 0; i < row.size(); ++i) {
      text += "  " + row[i];
      if (i + 1 < row.size()) text.append(widths[i] - count_columns(row[i]), ' ');
    }
    text += '\n';
  }
  for (const std::string& note : table.notes) text += "  " + note + '\n';
  return text;
}

}  // namespace

std::vector<Table> make_tables(Records records) {
  Table speed = side_by_side("One stream", records, kSpeed);
  speed.notes = cautions(records);
  std::vector<Table> tables = {
      side_by_side("Setup", records, kSetup),
      speed,
      side_by_side("The machine's limits", records, kLimits),
      listed("Concurrency: output of all streams, and latencies in ms", records, "levels", kLevel),
      listed("Profile", records, "profile", kOperation),
      listed("Gates", records, "gates.results", kGate)};
  std::erase_if(tables, [](const Table& table) { return table.rows.empty(); });
  return tables;
}

std::string to_text(std::span<const Table> tables) {
  std::string text;
  for (const Table& table : tables) text += (text.empty() ? "" : "\n") + to_text(table);
  return text;
}

std::string format_figure(double value) {
  const int decimals = value >= 99.95 ? 0 : value >= 9.995 ? 1 : value >= 0.9995 ? 2 : 3;
  return fmt::format("{:.{}f}", value, decimals);
}

}  // namespace octavo::bench
