#pragma once

#include <string>
#include <vector>

#include "cli/command_help.h"

namespace octavo {

std::string man_page(const std::vector<CommandHelp>& commands, const std::string& date);

std::string bash_completion(const std::vector<CommandHelp>& commands);
std::string zsh_completion(const std::vector<CommandHelp>& commands);
std::string fish_completion(const std::vector<CommandHelp>& commands);

}  // namespace octavo
