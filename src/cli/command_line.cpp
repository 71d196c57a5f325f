#include "cli/command_line.h"

#include <fmt/core.h>

#include <CLI/CLI.hpp>
#include <algorithm>
#include <deque>

#include "base/version.h"
#include "checkpoint/hub/hub_url.h"
#include "cli/bench_flags.h"
#include "cli/command_flags.h"
#include "cli/command_help.h"
#include "cli/flag_values.h"
#include "device/devices.h"

namespace octavo {
namespace {

constexpr const char* kExampleModel = "HuggingFaceTB/SmolLM2-360M-Instruct";

std::string version_text() {
  std::string backends;
  for (const std::string& name : built_backends())
    backends += (backends.empty() ? "" : ", ") + name;
  return fmt::format("octavo {}\nback ends: {}\n", kVersion, backends);
}

// Names a flag without its value, which may be a secret.
void refuse_leftovers(const CLI::App& app, const std::string& usage) {
  std::vector<std::string> leftovers = app.remaining();
  std::erase(leftovers, "--");
  if (leftovers.empty()) return;
  const auto flag = std::ranges::find_if(leftovers, [](auto& text) { return text[0] == '-'; });
  if (flag != leftovers.end()) {
    throw UsageError(fmt::format("`{0}` does not support {1}. See `{0} --help`.", usage,
                                 flag->substr(0, flag->find('='))));
  }
  throw UsageError(
      fmt::format("`{0}` did not expect '{1}'. See `{0} --help`.", usage, leftovers.front()));
}

std::string short_name_of(const Flag& flag) {
  const auto name =
      std::ranges::find(flag.names, size_t{2}, [](auto& text) { return text.size(); });
  return name == flag.names.end() ? "" : *name;
}

// The name goes into replies and records, where a pasted address would be unwieldy, and its query
// may be a secret.
template <class CommandType>
void name_model_by_id(CommandType& command) {
  if constexpr (requires { command.engine; }) {
    resolve_hub_url(command.engine.model, command.engine.hub);
  }
}

// One command as CLI11 sees it. Its flags are read only once no unknown flag is left, since the
// value of an unknown flag would otherwise be blamed in its place.
class Subcommand {
 public:
  Subcommand(CLI::App& program, const std::string& name, const std::string& summary,
             const std::string& example_flags, Command command)
      : app_(program.add_subcommand(name, summary)), command_(std::move(command)) {
    example_ = takes_model() ? fmt::format("octavo {} {} {}", name, kExampleModel, example_flags)
                             : fmt::format("octavo {} {}", name, example_flags);
    app_->footer("Example:\n  " + example_);
  }

  const CLI::App& app() const { return *app_; }

  // Gives the command's arguments as CLI11 must see them.
  std::vector<std::string> prepare(const std::vector<std::string>& arguments) {
    std::visit([&](auto& command) { add_flags_of(command); }, command_);
    std::vector<std::string> respelled = respell_arguments(arguments, table_);
    if (takes_model()) {
      app_->add_option("MODEL", positional_, "A Hugging Face id or a folder")->type_name("");
    }
    if (auto* run = std::get_if<RunCommand>(&command_)) {
      app_->add_option("PROMPT", run->prompt,
                       "Follows any piped text. With neither, a chat in the terminal")
          ->type_name("");
    }
    for (Flag& flag : table_.flags()) declare(flag);
    return respelled;
  }

  Command finish() {
    refuse_leftovers(*app_, "octavo " + app_->get_name());
    for (const auto& [flag, option] : options_) flag->values = option->results();
    place_positional();
    std::vector<ListedModel> listed;
    if (const Flag* config = table_.find("--config").flag; config && !config->values.empty()) {
      listed = read_config_file(config->values.back(), table_);
    }
    auto* bench = std::get_if<BenchCommand>(&command_);
    if (takes_model() && model_flag().values.empty() && bench == nullptr && listed.empty()) {
      throw UsageError(
          fmt::format("Name a model, as in `octavo {} {}`.", app_->get_name(), kExampleModel));
    }
    table_.read_values();
    if (const auto* quantize = std::get_if<QuantizeCommand>(&command_)) check_flags(*quantize);
    auto* serve = std::get_if<ServeCommand>(&command_);
    if (serve != nullptr) read_environment(*serve);
    if (bench != nullptr) finish_flags(table_, *bench);
    // Another server's names for its models are its own.
    if (bench == nullptr || !bench->has_url()) {
      std::visit([](auto& command) { name_model_by_id(command); }, command_);
    }
    if (serve != nullptr) read_listed_models(listed, *serve);
    return command_;
  }

  CommandHelp describe() {
    prepare({});
    CommandHelp help = {app_->get_name(), app_->get_description(), example_};
    for (const CLI::Option* option : app_->get_options()) {
      if (!option->get_positional()) continue;
      help.positionals.push_back({.name = option->get_name(), .help = option->get_description()});
    }
    for (const Flag& flag : table_.flags()) {
      if (flag.help.empty()) continue;
      help.flags.push_back({flag.names.front(), short_name_of(flag), flag.value_name,
                            flag.kind == Flag::Kind::kList, flag.help, flag.group});
    }
    return help;
  }

 private:
  template <class CommandType>
  void add_flags_of(CommandType& command) {
    if constexpr (!std::is_same_v<CommandType, PrintCommand>) add_flags(table_, command);
  }

  bool takes_model() const {
    return !std::holds_alternative<SelfTestCommand>(command_) &&
           !std::holds_alternative<ListCommand>(command_);
  }
  Flag& model_flag() { return *table_.find("--model").flag; }

  void declare(Flag& flag) {
    std::string names = flag.names.front();
    if (const std::string name = short_name_of(flag); !name.empty()) names += ',' + name;
    const std::string group = flag.help.empty() ? "" : flag.group;
    if (flag.kind == Flag::Kind::kSwitch) {
      app_->add_flag(names)->description(flag.help)->group(group);
      return;
    }
    CLI::Option* option = app_->add_option(names, CLI::callback_t(), flag.help);
    option->type_name(flag.value_name)->group(group)->take_all();
    if (flag.kind == Flag::Kind::kList) option->expected(1, -1)->allow_extra_args();
    options_.emplace_back(&flag, option);
  }

  // After --model, the first positional argument can only be a prompt.
  void place_positional() {
    if (!positional_) return;
    if (model_flag().values.empty()) {
      if (!positional_->empty()) model_flag().values = {*positional_};
      return;
    }
    auto* run = std::get_if<RunCommand>(&command_);
    if (run == nullptr || run->prompt) {
      throw UsageError(fmt::format("Both --model and '{}' name a model.", *positional_));
    }
    run->prompt = positional_;
  }

  CLI::App* app_;
  std::string example_;
  Command command_;
  FlagTable table_;
  std::optional<std::string> positional_;
  std::vector<std::pair<Flag*, const CLI::Option*>> options_;
};

std::deque<Subcommand> add_subcommands(CLI::App& program) {
  std::deque<Subcommand> all;
  all.emplace_back(program, "serve", "Serve models over the OpenAI API", "-q int8 --port 8000",
                   ServeCommand());
  all.emplace_back(program, "run", "Answer one prompt, or chat in the terminal",
                   "-q int8 'Why is the sky blue?'", RunCommand());
  all.emplace_back(program, "eval", "Measure perplexity, and KL against a baseline",
                   "-q int8 --text notes.txt", EvalCommand());
  all.emplace_back(program, "quantize", "Write a checkpoint in 8 bits, or to a budget",
                   "--scheme int8 -o smollm-int8", QuantizeCommand());
  all.emplace_back(program, "bench", "Measure the speed of a model, or of any OpenAI-style server",
                   "-q int8 --concurrency 1,4 -o record.json --html report.html", BenchCommand());
  all.emplace_back(program, "inspect", "Say what a model is, and whether it will run here",
                   "-q int8 --json", InspectCommand());
  all.emplace_back(program, "pull", "Download a model, so that it runs offline", "--revision main",
                   PullCommand());
  all.emplace_back(program, "list", "Show the models that are downloaded", "--json", ListCommand());
  all.emplace_back(program, "self-test", "Check a device against the reference, and time it",
                   "--device opencl --quick", SelfTestCommand());
  return all;
}

}  // namespace

std::vector<CommandHelp> describe_commands() {
  CLI::App program;
  std::vector<CommandHelp> commands;
  for (Subcommand& each : add_subcommands(program)) commands.push_back(each.describe());
  return commands;
}

Command parse_command_line(std::vector<std::string> arguments) {
  CLI::App program("Runs Hugging Face models in 8 bits, and serves the OpenAI API.", "octavo");
  program.allow_extras()->require_subcommand(0, 1);
  program.get_formatter()->column_width(38);
  bool wants_version = false;
  program.add_flag("--version", wants_version, "Print the version and the back ends");
  program.footer(fmt::format("Example:\n  octavo serve {} -q int8", kExampleModel));

  std::deque<Subcommand> subcommands = add_subcommands(program);
  const auto word = std::ranges::find_if(arguments, [](auto& text) { return text[0] != '-'; });
  const auto chosen = std::ranges::find_if(subcommands, [&](const Subcommand& subcommand) {
    return word != arguments.end() && subcommand.app().get_name() == *word;
  });
  if (chosen != subcommands.end()) arguments = chosen->prepare(arguments);

  std::ranges::reverse(arguments);
  try {
    program.parse(arguments);
  } catch (const CLI::CallForHelp&) {
    return PrintCommand{program.help()};
  } catch (const CLI::ParseError& error) {
    throw UsageError(fmt::format("{}. See --help.", error.what()));
  }
  refuse_leftovers(program, "octavo");
  if (wants_version) return PrintCommand{version_text()};
  if (chosen != subcommands.end()) return chosen->finish();
  throw UsageError("Name a command, such as serve or run. See `octavo --help`.");
}

}  // namespace octavo
