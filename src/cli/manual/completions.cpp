#include <fmt/core.h>

#include "base/printable.h"
#include "cli/manual/manual.h"

namespace octavo {
namespace {

// What a shell can offer for an argument.
enum class Offer { kNothing, kFiles, kFolders };

Offer offer_for(std::string_view value_name) {
  if (value_name == "FILE") return Offer::kFiles;
  return value_name == "FOLDER" || value_name == "MODEL" ? Offer::kFolders : Offer::kNothing;
}

std::vector<std::string> names_of(const ArgumentHelp& flag) {
  if (flag.short_name.empty()) return {flag.name};
  return {flag.name, flag.short_name};
}

std::string with_backslashes(std::string_view text, std::string_view special) {
  std::string escaped;
  for (const char c : text) {
    if (special.find(c) != std::string_view::npos) escaped += '\\';
    escaped += c;
  }
  return escaped;
}

constexpr const char* kBash = R"bash(# Generated from octavo's flags.
_octavo() {{
  local word=$2 previous=$3 flags= with_value= with_file= with_folder=
  COMPREPLY=()
  if ((COMP_CWORD == 1)); then
    mapfile -t COMPREPLY < <(compgen -W '{}--help --version' -- "$word")
    return
  fi
  # Bash splits `--flag=value` into three words.
  [[ $previous == = ]] && previous=${{COMP_WORDS[COMP_CWORD - 2]}}
  case ${{COMP_WORDS[1]}} in
{}  esac
  if [[ " $with_file" == *" $previous "* ]]; then
    mapfile -t COMPREPLY < <(compgen -f -- "$word")
  elif [[ " $with_value" == *" $previous "* ]]; then
    return
  elif [[ $word == -* && " $with_folder" != *" $previous "* ]]; then
    mapfile -t COMPREPLY < <(compgen -W "$flags --help" -- "$word")
  else
    mapfile -t COMPREPLY < <(compgen -d -- "$word")
  fi
}}
complete -o filenames -F _octavo octavo
)bash";

std::string bash_case(const CommandHelp& command) {
  std::string all;
  for (const ArgumentHelp& flag : command.flags) all += flag.name + ' ';
  const auto flags_with = [&](Offer offer) {
    std::string list;
    for (const ArgumentHelp& flag : command.flags) {
      if (flag.value_name.empty() || offer_for(flag.value_name) != offer) continue;
      for (const std::string& name : names_of(flag)) list += name + ' ';
    }
    return list;
  };
  return fmt::format(
      "    {})\n      flags='{}'\n      with_value='{}'\n      with_file='{}'\n"
      "      with_folder='{}'\n      ;;\n",
      command.name, all, flags_with(Offer::kNothing), flags_with(Offer::kFiles),
      flags_with(Offer::kFolders));
}

constexpr const char* kZsh = R"(#compdef octavo
# Generated from octavo's flags.
if ((CURRENT == 2)); then
  local -a commands=(
{}    '--help:Print the help'
    '--version:Print the version'
  )
  _describe command commands
  return
fi
shift words
((CURRENT--))
case $words[1] in
{}esac
)";

std::string zsh_value(const std::string& value_name) {
  const Offer offer = offer_for(value_name);
  if (offer == Offer::kNothing) return fmt::format(":{}: ", value_name);
  return fmt::format(":{}:_files{}", value_name, offer == Offer::kFolders ? " -/" : "");
}

std::string zsh_case(const CommandHelp& command) {
  std::string text = fmt::format("  {})\n    _arguments '--help[Print the help]'", command.name);
  const auto add = [&](const std::string& spec) { text += " \\\n      " + shell_quote(spec); };
  for (const ArgumentHelp& argument : command.positionals) add(zsh_value(argument.name));
  for (const ArgumentHelp& flag : command.flags) {
    const std::string help = '[' + with_backslashes(flag.help, "\\[]:") + ']';
    const std::string rest =
        flag.value_name.empty() ? help : '=' + help + zsh_value(flag.value_name);
    for (const std::string& name : names_of(flag)) {
      add(fmt::format("{}{}{}", flag.is_list ? "*" : "", name, rest));
    }
  }
  return text + "\n    ;;\n";
}

std::string fish_quote(std::string_view text) {
  return '\'' + with_backslashes(text, "\\'") + '\'';
}

std::string fish_lines(const CommandHelp& command) {
  constexpr std::string_view kFolders = " -a '(__fish_complete_directories)'";
  const std::string start =
      fmt::format("complete -c octavo -n '__fish_seen_subcommand_from {}'", command.name);
  std::string text = fmt::format("complete -c octavo -n __fish_use_subcommand -a {} -d {}\n",
                                 command.name, fish_quote(command.summary));
  if (!command.positionals.empty()) text += fmt::format("{}{}\n", start, kFolders);
  for (const ArgumentHelp& flag : command.flags) {
    text += fmt::format("{} -l {}", start, flag.name.substr(2));
    if (!flag.short_name.empty()) text += " -s " + flag.short_name.substr(1);
    const Offer offer = offer_for(flag.value_name);
    if (!flag.value_name.empty()) text += offer == Offer::kFiles ? " -r -F" : " -x";
    if (offer == Offer::kFolders) text += kFolders;
    text += fmt::format(" -d {}\n", fish_quote(flag.help));
  }
  return text;
}

}  // namespace

std::string bash_completion(const std::vector<CommandHelp>& commands) {
  std::string names;
  std::string cases;
  for (const CommandHelp& command : commands) {
    names += command.name + ' ';
    cases += bash_case(command);
  }
  return fmt::format(kBash, names, cases);
}

std::string zsh_completion(const std::vector<CommandHelp>& commands) {
  std::string names;
  std::string cases;
  for (const CommandHelp& command : commands) {
    names += fmt::format("    {}\n", shell_quote(command.name + ':' + command.summary));
    cases += zsh_case(command);
  }
  return fmt::format(kZsh, names, cases);
}

std::string fish_completion(const std::vector<CommandHelp>& commands) {
  std::string text =
      "# Generated from octavo's flags.\n"
      "complete -c octavo -f -l help -d 'Print the help'\n"
      "complete -c octavo -f\n"
      "complete -c octavo -n __fish_use_subcommand -l version -d 'Print the version'\n";
  for (const CommandHelp& command : commands) text += fish_lines(command);
  return text;
}

}  // namespace octavo
