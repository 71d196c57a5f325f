// The build runs this to write the man page and the completions into the current folder.
#include <fstream>
#include <iostream>

#include "cli/manual/manual.h"

int main(int argc, char** argv) {
  if (argc != 2) {
    std::cerr << "usage: write_manual YYYY-MM-DD\n";
    return 2;
  }
  const std::vector<octavo::CommandHelp> commands = octavo::describe_commands();
  for (const auto& [name, text] : {std::pair("octavo.1", octavo::man_page(commands, argv[1])),
                                   std::pair("octavo.bash", octavo::bash_completion(commands)),
                                   std::pair("_octavo", octavo::zsh_completion(commands)),
                                   std::pair("octavo.fish", octavo::fish_completion(commands))}) {
    if (std::ofstream(name) << text << std::flush) continue;
    std::cerr << "Cannot write " << name << ".\n";
    return 1;
  }
}
