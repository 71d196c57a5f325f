#include "cli/command_line.h"

#include <fmt/core.h>

#include <CLI/CLI.hpp>
#include <algorithm>

#include "cli/flag_values.h"
#include "server/version.h"

namespace octavo {
namespace {

constexpr int64_t kMaxCacheBytes = int64_t{1} << 50;
constexpr int64_t kMaxThreads = 1024;
constexpr const char* kExampleModel = "HuggingFaceTB/SmolLM2-360M-Instruct";

std::string parse_text(const std::string& text) {
  if (text.empty()) throw UsageError("must not be empty");
  return text;
}

std::string any_text(const std::string& text) { return text; }

// One command's flags. They are read only once no unknown flag is left, since the value of an
// unknown flag would otherwise be blamed in its place.
class Flags {
 public:
  Flags(CLI::App& program, const std::string& name, const std::string& summary,
        const std::string& example_flags)
      : app_(program.add_subcommand(name, summary)) {
    app_->footer(fmt::format("Example:\n  octavo {} {} {}", name, kExampleModel, example_flags));
  }

  CLI::App& app() const { return *app_; }

  template <class Value, class Parse>
  void add(const std::string& names, const char* value_name, const char* help, Value& value,
           Parse parse) {
    add_reader(names, value_name, help,
               [&value, parse](const std::string& text) { value = parse(text); });
  }

  void add_model_flags(EngineOptions& engine) {
    group_ = "Model";
    app_->add_option("MODEL", positional_, "A Hugging Face id or a folder")->type_name("");
    add("--model", "MODEL", "Another way to name the model", engine.model, parse_text);
    add("--tokenizer", "MODEL", "Where the tokenizer is, if not with the model", engine.tokenizer,
        parse_text);
    add("--chat-template", "FILE", "A Jinja file that replaces the model's template",
        engine.chat_template, parse_text);
    add("--revision", "NAME", "A branch, tag or commit of a hub model", engine.hub.revision,
        parse_text);
    add("--hf-token", "TOKEN", "For a gated model; by default HF_TOKEN or the saved login",
        engine.hub.token, any_text);
    add("--download-dir", "FOLDER", "Used in place of the Hugging Face cache",
        engine.hub.cache_folder, parse_text);
    add("--load-format", "NAME", "auto, safetensors, or dummy for random weights",
        engine.load_format, parse_load_format);
    add_engine_flags(engine);
  }

  // Gives the first positional argument if --model has taken its place.
  std::optional<std::string> read(EngineOptions& engine) const {
    for (const auto& [option, reader] : readers_) {
      try {
        if (option->count() > 0) reader(option->results().back());
      } catch (const UsageError& error) {
        throw UsageError(fmt::format("{} {}.", option->get_name(), error.what()));
      }
    }
    if (!engine.model.empty()) return positional_;
    engine.model = positional_.value_or("");
    if (engine.model.empty()) {
      throw UsageError(
          fmt::format("Name a model, as in `octavo {} {}`.", app_->get_name(), kExampleModel));
    }
    return std::nullopt;
  }

 private:
  using Reader = std::function<void(const std::string&)>;

  void add_reader(const std::string& names, const char* value_name, const char* help,
                  Reader reader) {
    CLI::Option* option = app_->add_option(names, CLI::callback_t(), help);
    option->type_name(value_name)->group(group_)->take_last();
    readers_.emplace_back(option, std::move(reader));
  }

  void add_engine_flags(EngineOptions& engine) {
    group_ = "Engine";
    add("-q,--quantization", "NAME",
        "int8 quantizes a 16-bit model as it loads; 8-bit checkpoints need no flag",
        engine.quantization, parse_quantization);
    add("--dtype", "NAME", "auto, float32, float16 or bfloat16", engine.dtype, parse_dtype);
    add("--kv-cache-dtype", "NAME", "auto, float16, fp8 or int8", engine.kv_cache_dtype,
        parse_kv_cache_dtype);
    add("--max-model-len", "N", "Tokens of context, such as 4096, 32K or auto",
        engine.max_model_len, parse_max_model_len);
    add("--max-num-seqs", "N", "The most requests in one step", engine.max_num_seqs, parse_count);
    add("--max-num-batched-tokens", "N", "The most tokens in one step",
        engine.max_num_batched_tokens,
        [](const std::string& text) { return static_cast<int>(parse_size(text, INT32_MAX)); });
    add("--kv-cache-memory-bytes", "N", "The size of the KV cache, such as 2G",
        engine.kv_cache_memory_bytes,
        [](const std::string& text) { return parse_size(text, kMaxCacheBytes); });
    add("--threads", "N", "By default, the cores that this process may use", engine.threads,
        [](const std::string& text) { return parse_in_range(text, 1, kMaxThreads); });
  }

  CLI::App* app_;
  std::string group_ = "Options";
  std::optional<std::string> positional_;
  std::vector<std::pair<CLI::Option*, Reader>> readers_;
};

void describe(Flags& flags, ServeCommand& serve) {
  flags.add("--host", "ADDRESS", "127.0.0.1 by default; 0.0.0.0 opens the server to the network",
            serve.host, parse_text);
  flags.add("--port", "N", "8000 by default; 0 takes a free port", serve.port,
            [](const std::string& text) { return parse_in_range(text, 0, UINT16_MAX); });
  flags.app()
      .add_option("--served-model-name", serve.served_model_names,
                  "The model's names in the API; by default MODEL")
      ->type_name("NAME");
  flags.add_model_flags(serve.engine);
}

void describe(Flags& flags, RunCommand& run) {
  flags.add("--system", "TEXT", "A system message", run.system, any_text);
  flags.add("--max-tokens", "N", "The longest answer", run.max_tokens, parse_count);
  flags.add("--temperature", "X", "From 0, the likeliest token, to 2; by default the model's own",
            run.temperature, parse_temperature);
  flags.add("--seed", "N", "Makes the answer repeatable", run.seed,
            [](const std::string& text) { return parse_in_range(text, -1, INT64_MAX); });
  flags.add_model_flags(run.engine);
  flags.app()
      .add_option("PROMPT", run.prompt, "Without it: piped input, or a chat in the terminal")
      ->type_name("");
}

void describe(Flags& flags, InspectCommand& inspect) {
  flags.app().add_flag("--json", inspect.json, "Print JSON");
  flags.add_model_flags(inspect.engine);
}

// vLLM takes --max_model_len for --max-model-len.
void turn_underscores_to_dashes(std::vector<std::string>& arguments) {
  for (std::string& argument : arguments) {
    if (argument == "--") return;
    if (!argument.starts_with("--")) continue;
    std::replace(argument.begin(), std::ranges::find(argument, '='), '_', '-');
  }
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

template <class CommandType>
Command finish(const Flags& flags, CommandType& command) {
  refuse_leftovers(flags.app(), "octavo " + flags.app().get_name());
  std::optional<std::string> spare = flags.read(command.engine);
  if constexpr (std::is_same_v<CommandType, RunCommand>) {
    if (!command.prompt) std::swap(command.prompt, spare);
  }
  if (spare) throw UsageError(fmt::format("Both --model and '{}' name a model.", *spare));
  return command;
}

}  // namespace

Command parse_command_line(std::vector<std::string> arguments) {
  CLI::App program("Runs Hugging Face models in 8 bits, and serves the OpenAI API.", "octavo");
  program.allow_extras()->require_subcommand(0, 1);
  program.get_formatter()->column_width(32);
  bool wants_version = false;
  program.add_flag("--version", wants_version, "Print the version and exit");
  program.footer(fmt::format("Example:\n  octavo serve {} -q int8", kExampleModel));

  ServeCommand serve;
  Flags serve_flags(program, "serve", "Serve a model over the OpenAI API", "-q int8 --port 8000");
  describe(serve_flags, serve);
  RunCommand run;
  Flags run_flags(program, "run", "Answer one prompt, or chat in the terminal",
                  "-q int8 'Why is the sky blue?'");
  describe(run_flags, run);
  InspectCommand inspect;
  Flags inspect_flags(program, "inspect", "Say what a model is, and whether it will run here",
                      "-q int8 --json");
  describe(inspect_flags, inspect);

  turn_underscores_to_dashes(arguments);
  std::ranges::reverse(arguments);
  try {
    program.parse(arguments);
  } catch (const CLI::CallForHelp&) {
    return PrintCommand{program.help()};
  } catch (const CLI::ParseError& error) {
    throw UsageError(fmt::format("{}. See --help.", error.what()));
  }
  refuse_leftovers(program, "octavo");
  if (wants_version) return PrintCommand{fmt::format("octavo {}\n", kVersion)};
  if (serve_flags.app().parsed()) return finish(serve_flags, serve);
  if (run_flags.app().parsed()) return finish(run_flags, run);
  if (inspect_flags.app().parsed()) return finish(inspect_flags, inspect);
  throw UsageError("Name a command: serve, run or inspect. See `octavo --help`.");
}

}  // namespace octavo
