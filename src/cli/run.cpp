#include <unistd.h>

#include <csignal>

#include "base/log.h"
#include "cli/commands.h"
#include "cli/line_editor.h"
#include "cli/terminal.h"
#include "cli/terminal_chat.h"
#include "loader/run_on_ranks.h"

namespace octavo {
namespace {

std::atomic<bool> interrupted = false;

constexpr std::string_view kQuotes = R"(""")";
constexpr std::string_view kImageCommand = "/image ";
constexpr const char* kHelpLines[] = {
    R"("""          begins and ends a question of several lines)",
    "/image FILE  adds a picture to the next question", "/clear       forgets the chat so far",
    "/bye         ends the chat, as Ctrl-D does", "Ctrl-C       stops an answer"};

// Up to the closing quotes. Empty if the user gives it up.
std::string read_quoted(std::string text, LineEditor& editor) {
  text.erase(0, kQuotes.size());
  while (!text.ends_with(kQuotes)) {
    const std::optional<std::string> line = editor.read_line(". ");
    if (!line || interrupted) return "";
    text.append(text.empty() ? "" : "\n").append(*line);
  }
  text.resize(text.size() - kQuotes.size());
  return text.erase(text.find_last_not_of('\n') + 1);
}

// A question may start with a path, or with a comment of C's.
bool is_command(std::string_view line) {
  return line.starts_with('/') &&
         line.find_first_not_of("abcdefghijklmnopqrstuvwxyz?", 1) == line.npos;
}

// Terminals put quotes around a file that is dropped on them.
std::string unquoted(std::string path) {
  const bool is_quoted = path.size() > 2 && path.front() == '\'' && path.back() == '\'';
  return is_quoted ? path.substr(1, path.size() - 2) : path;
}

void obey(const std::string& line, LineEditor& editor, TerminalChat& chat) {
  if (line.starts_with(kImageCommand)) {
    chat.attach_image(unquoted(line.substr(kImageCommand.size())));
    print_note("The image goes with the next question.");
  } else if (line == "/clear") {
    chat.clear();
    print_note("The chat is forgotten.");
  } else if (is_command(line)) {
    for (const char* help : kHelpLines) print_note(help);
  } else {
    const std::string question = line.starts_with(kQuotes) ? read_quoted(line, editor) : line;
    if (!question.empty()) chat.ask(question, interrupted);
  }
}

void converse(TerminalChat& chat) {
  LineEditor editor;
  std::signal(SIGINT, [](int /*signal*/) { interrupted = true; });
  print_note("Ctrl-C stops an answer, and Ctrl-D ends the chat. /help has more.");
  while (const std::optional<std::string> line = editor.read_line("> ")) {
    if (line == "/bye") return;
    interrupted = false;
    try {
      obey(*line, editor, chat);
    } catch (const InputError& error) {
      if (!chat.can_go_on()) throw;
      print_error(error.what());
    }
  }
}

// Piped text, and then the argument that asks about it. Nothing if the user wants to chat.
std::optional<std::string> read_prompt(const RunCommand& command) {
  if (::isatty(STDIN_FILENO) != 0) return command.prompt;
  const std::string piped = read_piped_text();
  const std::string given = command.prompt.value_or("");
  return piped + (piped.empty() || given.empty() ? "" : "\n\n") + given;
}

void run(const RunCommand& command, const EngineOptions& options) {
  const std::optional<std::string> prompt = read_prompt(command);
  if (prompt && prompt->empty()) {
    throw_input_error("The prompt is empty. Give it as an argument, or pipe it in.");
  }
  TerminalChat chat(command, options);
  prompt ? chat.ask(*prompt, interrupted) : converse(chat);
}

}  // namespace

void execute(const RunCommand& command) {
  set_log_level(LogLevel::kWarning);
  run_on_ranks(command.engine, [&](const EngineOptions& options) { run(command, options); });
}

}  // namespace octavo
