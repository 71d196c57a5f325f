#include "cli/terminal.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstdio>
#include <cstring>

#include "base/error.h"
#include "base/printable.h"
#include "base/text_file.h"
#include "cli/commands.h"

namespace octavo {
namespace {

constexpr size_t kMaxPipedBytes = size_t{32} << 20;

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

int terminal_columns() {
  winsize size{};
  return ::ioctl(STDOUT_FILENO, TIOCGWINSZ, &size) == 0 ? size.ws_col : 0;
}

std::string labelled_line(std::string_view label, int column, std::string_view value) {
  return fmt::format("{:<{}}{}\n", label, column, escape_controls(value));
}

void print_note(std::string_view message) {
  std::fputs((escape_controls(message) + '\n').c_str(), stderr);
}

void print_error(std::string_view message) { print_note(fmt::format("error: {}", message)); }

bool input_comes_within(std::chrono::milliseconds time) {
  pollfd input{.fd = STDIN_FILENO, .events = POLLIN, .revents = 0};
  return ::poll(&input, 1, static_cast<int>(time.count())) > 0;
}

std::string read_piped_text() {
  // nohup leaves a stdin that is open only for writing.
  const int mode = ::fcntl(STDIN_FILENO, F_GETFL);
  if (mode < 0 || (mode & O_ACCMODE) == O_WRONLY) return {};
  // A parent such as ssh may hand on a pipe that it never writes to or closes.
  if (!input_comes_within(std::chrono::seconds(2))) {
    print_note("Waiting for the text on stdin. If there is none, add </dev/null to the command.");
  }
  std::string text = read_user_text(stdin, "stdin", kMaxPipedBytes);
  text.erase(text.find_last_not_of(" \t\r\n") + 1);
  return text.erase(0, text.find_first_not_of('\n'));
}

void execute(const PrintCommand& command) { print(command.text); }

}  // namespace octavo
