// What `--help` shows, as data for the man page and the shells' completions.
#pragma once

#include <string>
#include <vector>

namespace octavo {

struct ArgumentHelp {
  // Such as "--output", or "MODEL" for a positional argument.
  std::string name;
  // Such as "-o", or empty.
  std::string short_name;
  // Empty for a switch.
  std::string value_name;
  bool is_list = false;
  std::string help;
  std::string group;
};

struct CommandHelp {
  std::string name;
  std::string summary;
  std::string example;
  std::vector<ArgumentHelp> positionals;
  std::vector<ArgumentHelp> flags;
};

std::vector<CommandHelp> describe_commands();

}  // namespace octavo
