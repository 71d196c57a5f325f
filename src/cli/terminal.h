// The standard streams.
#pragma once

#include <chrono>
#include <string>
#include <string_view>

namespace octavo {

// Writes to stdout at once. Throws an InputError if that fails, as on a full disk.
void print(std::string_view text);
// The same for a model's text, which must not send commands to a terminal.
void print_untrusted(std::string_view text);

// Of stdout, or 0 if that is no terminal.
int terminal_columns();

// A line of a report, with the value from that column on and its control characters escaped.
std::string labelled_line(std::string_view label, int column, std::string_view value);

// One line on stderr.
void print_note(std::string_view message);
void print_error(std::string_view message);

// Whether reading stdin would return within that time.
bool input_comes_within(std::chrono::milliseconds time);

// All of stdin, decoded as a user's file is, without blank lines at either end. Throws an
// InputError if it is too large or not text.
std::string read_piped_text();

}  // namespace octavo
