// The flags of `vllm serve` that Octavo has no use for. One that cannot change an answer or expose
// the server leaves a note. Any other is refused, unless its value asks for nothing.
#include <fmt/core.h>

#include <algorithm>

#include "cli/command_flags.h"
#include "cli/flag_values.h"

namespace octavo {
namespace {

using enum Flag::Kind;

constexpr const char* kNoGraphs =
    "CUDA captures its graphs in one way, unless --enforce-eager is set";
constexpr const char* kTextOnly = "only text is served";
constexpr const char* kOnlyTensorParallel =
    "only tensor parallelism is built. Use --tensor-parallel-size";
constexpr const char* kAlwaysLogged = "requests are logged without their text";
constexpr const char* kOwnKernels = "Octavo has its own kernels";
constexpr const char* kOwnGrammars = "Octavo has its own grammar engine";
constexpr const char* kNoLora = "LoRA is not built. Merge the adapter into the model";
constexpr const char* kNoPython = "no Python code can be loaded";
constexpr const char* kOnlyGenerates = "models only generate text";
constexpr const char* kNoDrafts = "drafts are set up with --speculative-config";

struct NotedFlag {
  Flag::Kind kind;
  const char* names;
  const char* reason;
};

constexpr NotedFlag kNoted[] = {
    {kSwitch, "--trust-remote-code", "no code from a model's repository is run"},
    {kSwitch, "--language-model-only", kTextOnly},
    {kJson, "--limit-mm-per-prompt", kTextOnly},
    {kJson, "--compilation-config,-cc", kNoGraphs},
    {kJson, "--optimization-level,-O", kNoGraphs},
    {kValue, "--distributed-executor-backend", "ranks are always MPI processes"},
    {kSwitch, "--enable-expert-parallel,-ep", "each rank always holds whole experts"},
    {kSwitch, "--disable-custom-all-reduce", "sums across ranks have one fixed order"},
    {kSwitch, "--enable-chunked-prefill", "long prompts are always read in chunks"},
    {kSwitch, "--async-scheduling", "there is one way of scheduling"},
    {kValue, "--block-size", "the KV cache has one page size"},
    {kValue, "--attention-backend", kOwnKernels},
    {kValue, "--mamba-cache-mode", "recurrent state is cached in one way, as snapshots"},
    {kValue, "--swap-space", "a preempted request is computed again, not swapped out"},
    {kSwitch, "--enable-prompt-tokens-details", "cached tokens are always reported"},
    {kSwitch, "--enable-auto-tool-choice", "tool calls need no flag"},
    {kSwitch, "--enable-reasoning", "reasoning needs no flag"},
    {kValue, "--guided-decoding-backend", kOwnGrammars},
    {kSwitch, "--enable-tokenizer-info-endpoint", "/tokenizer_info is always served"},
    {kSwitch, "--disable-log-stats", "statistics are only at /metrics"},
    {kSwitch, "--enable-log-requests", kAlwaysLogged},
    {kSwitch, "--disable-log-requests", kAlwaysLogged},
    {kValue, "--uvicorn-log-level", "--disable-uvicorn-access-log turns request lines off"},
};

struct RefusedFlag {
  Flag::Kind kind;
  const char* names;
  const char* reason;
  // The values that ask for nothing, with commas between them.
  const char* harmless = "";
};

constexpr RefusedFlag kRefused[] = {
    {kValue, "--pipeline-parallel-size,-pp,--pp-size", kOnlyTensorParallel, "1"},
    {kValue, "--data-parallel-size,-dp,--dp-size", kOnlyTensorParallel, "1"},
    {kValue, "--tokenizer-mode", "tokenizer.json is the only tokenizer read", "auto,hf"},
    {kSwitch, "--enable-lora", kNoLora, "false"},
    {kList, "--lora-modules", kNoLora},
    {kValue, "--runner", kOnlyGenerates, "auto,generate"},
    {kSwitch, "--mm-encoder-only", kOnlyGenerates, "false"},
    {kValue, "--convert", kOnlyGenerates, "auto,none"},
    {kJson, "--kv-transfer-config", "the KV cache stays in this process"},
    {kList, "--logits-processors", kNoPython},
    {kValue, "--middleware", kNoPython},
    {kSwitch, "--enable-prompt-embeds", "prompts are text or token ids", "false"},
    {kValue, "--cpu-offload-gb", "offloading is not built. Leave the flag out", "0,0.0"},
    {kValue, "--uds", "the server listens only on TCP. Use --host and --port"},
};

void add_noted(FlagTable& table, const NotedFlag& flag, std::vector<std::string>& notes) {
  const std::string note =
      fmt::format("{} has no effect: {}.", split_at(',', flag.names).front(), flag.reason);
  table.add_reader(flag.kind, flag.names, "", "",
                   [&notes, note](const std::string& /*value*/) { notes.push_back(note); });
}

void add_refused(FlagTable& table, const RefusedFlag& flag, std::vector<std::string>& notes) {
  const auto read = [&notes, name = split_at(',', flag.names).front(),
                     harmless = split_at(',', flag.harmless), reason = flag.reason,
                     kind = flag.kind](const std::string& value) {
    if (!value.empty() && std::ranges::count(harmless, value) > 0) {
      return notes.push_back(fmt::format("{} is {}, which changes nothing.", name, value));
    }
    if (harmless.front().empty() || kind == kSwitch) {
      throw UsageError(fmt::format("is not supported: {}", reason));
    }
    throw UsageError(fmt::format("takes only {}, not '{}': {}", harmless.front(), value, reason));
  };
  table.add_reader(flag.kind, flag.names, "", "", read);
}

}  // namespace

void add_unused_vllm_flags(FlagTable& table, std::vector<std::string>& notes) {
  for (const NotedFlag& flag : kNoted) add_noted(table, flag, notes);
  for (const RefusedFlag& flag : kRefused) add_refused(table, flag, notes);
  table.on_unknown_name([&table, &notes](const std::string& name) {
    const auto refuse = [&](const char* reason) {
      add_refused(table, {kJson, name.c_str(), reason}, notes);
    };
    if (name.starts_with("--mm-")) return add_noted(table, {kJson, name.c_str(), kTextOnly}, notes);
    if (name.starts_with("--ssl-")) return refuse("TLS is not built. Put a proxy in front");
    if (name.starts_with("--speculative-")) return refuse(kNoDrafts);
    if (name.starts_with("--") && name.ends_with("-plugin")) refuse(kNoPython);
  });
}

}  // namespace octavo
