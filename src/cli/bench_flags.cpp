#include "cli/bench_flags.h"

#include <fmt/core.h>

#include <algorithm>
#include <cstdlib>
#include <filesystem>
#include <set>

#include "base/printable.h"
#include "cli/command_flags.h"
#include "cli/flag_values.h"

namespace octavo {
namespace {

constexpr int64_t kMinPromptTokens = 16;
constexpr int64_t kMaxTokens = int64_t{1} << 20;
constexpr int64_t kMaxRepeats = 1000;
// Each stream takes a thread and up to three descriptors, of the usual 1,024.
constexpr int64_t kMaxStreams = 256;

int parse_tokens(const std::string& text, int64_t least) {
  const int64_t tokens = parse_size(text, kMaxTokens);
  if (tokens < least) throw UsageError(fmt::format("must be at least {}", least));
  return static_cast<int>(tokens);
}

std::vector<int> parse_concurrency(const std::string& text) {
  std::set<int> levels;
  for (const std::string& part : split_at(',', text)) {
    levels.insert(static_cast<int>(parse_in_range(part, 1, kMaxStreams)));
  }
  return {levels.begin(), levels.end()};
}

// No message shows the key.
std::string parse_key(const std::string& text) {
  if (!fits_a_header(text)) throw UsageError("must be printable ASCII");
  return text;
}

// No variable is read unless it is named, since its key may be for another server. No message
// shows the name, which may be the key by mistake.
std::string key_in_variable(const std::string& name) {
  const char* key = std::getenv(name.c_str());
  if (key == nullptr || *key == '\0') throw UsageError("names a variable that is unset or empty");
  if (!fits_a_header(key)) throw UsageError("names a variable that is not printable ASCII");
  return key;
}

void add_server_flags(FlagTable& table, bench::Endpoint& endpoint) {
  table.add("--url", "URL", "Measure this server; MODEL is then optional, and one of its names",
            endpoint.root, bench::server_root);
  table.add("--api-key", "KEY", "Its key", endpoint.api_key, parse_key).needs = "--url";
  table
      .add("--api-key-env", "NAME", "The environment variable that holds its key", endpoint.api_key,
           key_in_variable)
      .needs = "--url";
  table.add("--timeout", "SECONDS", "How long the server may stay silent; 1800", endpoint.timeout,
            [](const std::string& text) {
              return std::chrono::ceil<std::chrono::seconds>(parse_seconds(text, 1));
            });
}

void add_workload_flags(FlagTable& table, bench::Workload& workload) {
  table.add("--prompt-tokens", "N", "The length of each prompt; 512", workload.prompt_tokens,
            [](const std::string& text) { return parse_tokens(text, kMinPromptTokens); });
  table.add("--output-tokens", "N", "The length of each output; 512", workload.output_tokens,
            [](const std::string& text) { return parse_tokens(text, 2); });
  table.add("--repeats", "N", "How many runs follow the warm-up; 4", workload.repeats,
            [](const std::string& text) { return parse_in_range(text, 1, kMaxRepeats); });
  table.add("--concurrency", "LIST", "Numbers of streams at once, such as 1,4,16",
            workload.concurrency, parse_concurrency);
}

const Flag* given(FlagTable& table, const std::string& name) {
  const Flag* flag = table.find(name).flag;
  return flag->values.empty() ? nullptr : flag;
}

std::vector<const Flag*> given_model_flags(FlagTable& table) {
  FlagTable model_table;
  EngineOptions unused;
  add_model_flags(model_table, unused);
  std::vector<const Flag*> flags;
  for (const Flag& model_flag : model_table.flags()) {
    const Flag* flag = given(table, model_flag.names.front());
    if (flag != nullptr && flag->names.front() != "--model") flags.push_back(flag);
  }
  return flags;
}

std::string spell_model_flags(FlagTable& table) {
  std::string words;
  bool may_draft = false;
  for (const Flag* flag : given_model_flags(table)) {
    const std::string& name = flag->names.front();
    if (name == "--hf-token") continue;
    may_draft |= name.starts_with("--spec");
    const char joint = flag->kind == Flag::Kind::kSwitch ? '=' : ' ';
    words += name + joint + shell_word(flag->values.back()) + ' ';
  }
  if (!may_draft) words += "--no-speculation ";
  return words + "--no-enable-prefix-caching";
}

void check_comparison_flags(FlagTable& table) {
  if (!given(table, "--compare")) {
    throw UsageError("Name a model, a server with --url, or saved records with --compare.");
  }
  for (const Flag& flag : table.flags()) {
    const std::string& name = flag.names.front();
    if (flag.values.empty() || name == "--compare" || name == "--html") continue;
    throw UsageError(
        fmt::format("{} needs a model or --url: --compare alone measures nothing.", flag.label));
  }
}

void check_url_flags(FlagTable& table) {
  std::vector<const Flag*> local = given_model_flags(table);
  local.push_back(given(table, "--profile"));
  local.push_back(given(table, "--enable-prefix-caching"));
  for (const Flag* flag : local) {
    if (flag == nullptr || flag->names.front() == "--max-model-len") continue;
    throw UsageError(
        fmt::format("{} is for Octavo's own server, so it excludes --url.", flag->label));
  }
}

// A baseline may be renewed in place. Any other file would be lost.
void check_files_differ(const BenchCommand& command) {
  const auto resolved = [](const std::string& path) {
    std::error_code ignored;
    return std::filesystem::weakly_canonical(std::filesystem::absolute(path, ignored), ignored);
  };
  std::set<std::filesystem::path> taken;
  for (const std::string& path : command.compared_files) taken.insert(resolved(path));
  const auto take = [&](const std::string& path) {
    if (path.empty() || taken.insert(resolved(path)).second) return;
    throw UsageError(fmt::format("Two flags name {}, and one would overwrite it.", path));
  };
  take(command.new_baseline_file);
  if (!command.baseline_file.empty()) taken.insert(resolved(command.baseline_file));
  take(command.record_file);
  take(command.html_file);
}

}  // namespace

void add_flags(FlagTable& table, BenchCommand& command) {
  add_server_flags(table, command.endpoint);
  add_workload_flags(table, command.workload);
  table.add_switch("--profile", "Also time each operation of the model", command.profile);
  // So that the flags of a record's own command can be pasted.
  table.add_reader(Flag::Kind::kSwitch, "--enable-prefix-caching", "", "",
                   [](const std::string& text) {
                     if (parse_switch(text)) throw UsageError("is always off in a benchmark");
                   });

  table.start_group("Quality gates");
  table.add_switch("--no-gates", "Skip them, and say so in the record", command.no_gates);
  table.add("--baseline", "FILE", "The answers must equal those saved there", command.baseline_file,
            parse_text);
  table.add("--save-baseline", "FILE", "Save the answers' hashes", command.new_baseline_file,
            parse_text);

  table.start_group("Results");
  table.add_switch("--json", "Print the record", command.json);
  table.add("--output,-o", "FILE", "Save the record", command.record_file, parse_text);
  table.add("--html", "FILE", "Save a report with plots", command.html_file, parse_text);
  table.add_list("--compare", "FILE",
                 "Show saved records side by side, and this run if there is one",
                 command.compared_files, parse_text);
  add_model_flags(table, command.engine);
}

void finish_flags(FlagTable& table, BenchCommand& command) {
  if (!command.measures()) check_comparison_flags(table);
  if (command.json && !command.compared_files.empty()) {
    throw UsageError("--json prints one record, so it excludes --compare. Use --output FILE.");
  }
  if (command.no_gates && !(command.baseline_file + command.new_baseline_file).empty()) {
    throw UsageError("A baseline holds the gates' answers, so it excludes --no-gates.");
  }
  if (command.profile && command.engine.tensor_parallel_size > 1) {
    throw UsageError("--profile times one process, so it excludes --tensor-parallel-size.");
  }
  check_files_differ(command);
  if (given(table, "--api-key") && given(table, "--api-key-env")) {
    throw UsageError("--api-key and --api-key-env both give the key. Leave one out.");
  }
  if (command.has_url()) check_url_flags(table);
  command.model_flags = spell_model_flags(table);
}

}  // namespace octavo
