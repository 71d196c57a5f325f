#pragma once

#include <string>
#include <variant>
#include <vector>

#include "cli/bench.h"
#include "cli/commands.h"
#include "cli/eval.h"
#include "cli/quantize.h"
#include "cli/self_test.h"

namespace octavo {

using Command =
    std::variant<ServeCommand, RunCommand, EvalCommand, QuantizeCommand, BenchCommand,
                 InspectCommand, PullCommand, ListCommand, SelfTestCommand, PrintCommand>;

// `arguments` are those after the program's name. Throws a UsageError.
Command parse_command_line(std::vector<std::string> arguments);

}  // namespace octavo
