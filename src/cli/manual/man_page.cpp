#include <fmt/core.h>

#include <cctype>

#include "base/version.h"
#include "cli/manual/manual.h"

namespace octavo {
namespace {

constexpr const char* kHead = R"(.TH OCTAVO 1 {} "octavo {}" "User Commands"
.SH NAME
octavo \- run Hugging Face models in 8 bits, and serve the OpenAI API
.SH SYNOPSIS
{}.B octavo \-\-version
.SH DESCRIPTION
Octavo takes a Hugging Face language model to 8 bits, shows what that cost in
quality, and serves it over the OpenAI API.
Flags have the names of vLLM's.
Results go to stdout, and logs to stderr.
)";

constexpr const char* kTail = R"(.SH ENVIRONMENT
.TP
.BR HF_HOME ", " HF_HUB_CACHE ", " HF_HUB_OFFLINE ", " HF_TOKEN ", " HF_ENDPOINT
As for huggingface_hub, whose cache Octavo shares.
.TP
.B VLLM_API_KEY
The key that clients must send, if no flag gives one.
.SH EXIT STATUS
.TP
.B 1
A problem with the model, the input or the machine.
.TP
.B 2
A mistake in the command line or the config file.
.TP
.B 3
A benchmark ran to its end, and a quality gate failed.
.SH SEE ALSO
The manual, in
.I share/doc/octavo
under the same prefix as this page.
)";

// So that a flag or an example can be copied from the page.
std::string roff(std::string_view text) {
  std::string escaped = text.starts_with('.') ? "\\&" : "";
  for (const char c : text) {
    if (c == '\'') {
      escaped += "\\(aq";
    } else if (c == '\\') {
      escaped += "\\e";
    } else {
      if (c == '-') escaped += '\\';
      escaped += c;
    }
  }
  return escaped;
}

std::string synopsis(const CommandHelp& command) {
  std::string text = fmt::format("\\fBoctavo {}\\fR", roff(command.name));
  for (const ArgumentHelp& argument : command.positionals) {
    text += fmt::format(" [\\fI{}\\fR]", argument.name);
  }
  return text + " [\\fIOPTIONS\\fR]\n.br\n";
}

std::string entry(const ArgumentHelp& argument) {
  std::string text = ".TP\n";
  if (!argument.short_name.empty()) text += fmt::format("\\fB{}\\fR, ", roff(argument.short_name));
  text += fmt::format("\\fB{}\\fR", roff(argument.name));
  if (!argument.value_name.empty()) text += fmt::format(" \\fI{}\\fR", argument.value_name);
  return fmt::format("{}{}\n{}.\n", text, argument.is_list ? " ..." : "", roff(argument.help));
}

std::string section(const CommandHelp& command) {
  std::string title = command.name;
  for (char& c : title) c = static_cast<char>(std::toupper(c));
  std::string text = fmt::format(".SH OCTAVO {}\n{}:\n.PP\n.EX\n{}\n.EE\n", roff(title),
                                 roff(command.summary), roff(command.example));
  for (const ArgumentHelp& argument : command.positionals) text += entry(argument);
  std::string group;
  for (const ArgumentHelp& flag : command.flags) {
    if (flag.group != group) text += fmt::format(".SS {}\n", roff(flag.group));
    group = flag.group;
    text += entry(flag);
  }
  return text;
}

}  // namespace

std::string man_page(const std::vector<CommandHelp>& commands, const std::string& date) {
  std::string synopses;
  std::string sections;
  for (const CommandHelp& command : commands) {
    synopses += synopsis(command);
    sections += section(command);
  }
  return fmt::format(kHead, date, kVersion, synopses) + sections + kTail;
}

}  // namespace octavo
