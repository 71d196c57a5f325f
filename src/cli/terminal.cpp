#include "cli/terminal.h"

#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <cstdio>
#include <cstring>

#include "base/error.h"
#include "base/printable.h"
#include "cli/commands.h"
#include "text/utf8.h"

namespace octavo {
namespace {

constexpr size_t kMaxPipedBytes = size_t{32} << 20;

std::string read_stdin() {
  std::string bytes;
  std::array<char, 65536> block{};
  while (const size_t size = std::fread(block.data(), 1, block.size(), stdin)) {
    bytes.append(block.data(), size);
    if (bytes.size() > kMaxPipedBytes) {
      throw_input_error("stdin: a prompt may have at most {} bytes.", kMaxPipedBytes);
    }
  }
  if (std::ferror(stdin) != 0) throw_input_error("stdin: {}.", std::strerror(errno));
  return bytes;
}

}  // namespace

void print(std::string_view text) {
  if (text.empty()) return;
  if (std::fwrite(text.data(), 1, text.size(), stdout) != text.size() || std::fflush(stdout) != 0) {
    throw_input_error("stdout: {}.", std::strerror(errno));
  }
}

void print_untrusted(std::string_view text) {
  if (::isatty(STDOUT_FILENO) == 0) return print(text);
  while (!text.empty()) {
    const size_t end = std::min(text.find_first_of("\n\t\r"), text.size());
    print(escape_controls(text.substr(0, end)).append(text.substr(end, 1)));
    text.remove_prefix(std::min(end + 1, text.size()));
  }
}

std::string labelled_line(std::string_view label, int column, std::string_view value) {
  return fmt::format("{:<{}}{}\n", label, column, escape_controls(value));
}

void print_note(std::string_view message) {
  std::fputs((escape_controls(message) + '\n').c_str(), stderr);
}

void print_error(std::string_view message) { print_note(fmt::format("error: {}", message)); }

std::string read_piped_text() {
  const std::string bytes = read_stdin();
  if (find_invalid_utf8(bytes) != std::string::npos || bytes.find('\0') != std::string::npos) {
    throw_input_error("stdin: the prompt is not UTF-8 text. Save it as UTF-8.");
  }
  std::string text;
  for (size_t at = bytes.starts_with("\xEF\xBB\xBF") ? 3 : 0; at < bytes.size(); ++at) {
    if (bytes[at] != '\r' || bytes[at + 1] != '\n') text += bytes[at];
  }
  text.erase(text.find_last_not_of(" \t\r\n") + 1);
  return text.erase(0, text.find_first_not_of('\n'));
}

void execute(const PrintCommand& command) { print(command.text); }

}  // namespace octavo
