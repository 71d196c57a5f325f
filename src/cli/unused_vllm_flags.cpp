// The flags of `vllm serve` that Octavo has no use for. One that cannot change an answer or expose
// the server leaves a note. Any other is refused, unless its value asks for nothing.
#include <fmt/core.h>

#include <algorithm>
#include <span>

#include "cli/command_flags.h"
#include "cli/flag_values.h"

namespace octavo {
namespace {

// Flags that are unused for one reason. In each list, spaces part the flags, and commas the names
// of one flag. A `*` stands for any text.
struct Group {
  std::string_view reason;
  std::string_view switches;
  std::string_view values;
  std::string_view lists;
  // The values with which a refused flag only leaves a note. A switch may always be off.
  std::string_view harmless;
};

constexpr const char* kOnlyTensorParallel =
    "only tensor parallelism is built. Use --tensor-parallel-size";
constexpr const char* kOwnFiles = "the model's files in Hugging Face's format are read";
constexpr const char* kNoOffloading =
    "weights stay where they are loaded. See --cpu-experts and --cpu-layers";
constexpr const char* kOwnReplies = "replies have one form";

constexpr Group kNoted[] = {
    {.reason = "no code from a model's repository is run",
     .switches = "--trust-remote-code",
     .values = "--code-revision"},
    {.reason = "images are read in one way, and videos, sound and local files not at all",
     .switches = "--interleave-mm-strings --skip-mm-profiling --mm-device-do-normalize "
                 "--disable-chunked-mm-input --trust-request-mm-kwargs --enable-shm-tensor-arena",
     .values = "--mm-* --media-io-kwargs --video-pruning-* --allowed-local-media-path"},
    {.reason = "every adapter is in memory at its own rank, and any of them can share a step",
     .switches = "--fully-sharded-loras --specialize-active-lora",
     .values = "--max-loras --max-cpu-loras --max-lora-rank --lora-dtype"},
    {.reason = "CUDA captures its graphs in one way, unless --enforce-eager is set",
     .values = "--compilation-config,-cc --optimization-level,-O --max-cudagraph-capture-size",
     .lists = "--cudagraph-capture-sizes"},
    {.reason = "Octavo has its own kernels",
     .switches = "--disable-cascade-attn --enable-flashinfer-autotune --use-fp64-gumbel "
                 "--use-replayssm --enable-flash-late-interaction --jit-monitor-verbose",
     .values = "--attention-backend --attention-config,-ac --kernel-config --ir-op-priority "
               "--moe-backend --linear-backend --mamba-backend --mamba-ssu-algorithm "
               "--gdn-prefill-backend --kda-*-backend --sparse-indexer-topk-backend "
               "--replayssm-buffer-len --performance-mode --model-impl --jit-monitor-mode"},
    {.reason =
         "ranks are Octavo's own processes, which hold whole experts and add in one fixed order",
     .switches = "--enable-expert-parallel,-ep --disable-custom-all-reduce --enable-eplb "
                 "--enable-ep-weight-filter --enable-batch-sharded-sampling --enable-dbo "
                 "--enable-hc-sp --ray-workers-use-nsight",
     .values = "--distributed-executor-backend --all2all-backend --eplb-config --ep-size "
               "--expert-placement-strategy --ubatch-size --dbo-*-token-threshold "
               "--distributed-timeout-seconds --cpu-distributed-timeout-seconds"},
    {.reason = "there is one way of scheduling, and it reads long prompts in chunks",
     .switches = "--enable-chunked-prefill --async-scheduling --scheduler-reserve-full-isl "
                 "--long-prefill-token-threshold-adaptive",
     .values = "--long-prefill-token-threshold --max-num-scheduled-tokens --watermark "
               "--prefill-schedule-interval --stream-interval"},
    {.reason = "the KV cache has one layout",
     .switches = "--disable-hybrid-kv-cache-manager --kv-sharing-fast-prefill "
                 "--swa-bounded-replay",
     .values = "--block-size --prefix-caching-hash-algo --prefix-match-unit"},
    {.reason = "recurrent state is FP32, and is cached in one way, as snapshots",
     .switches = "--enable-mamba-cache-stochastic-rounding --enable-mamba-shared-prefix-checkpoint",
     .values = "--mamba-cache-* --mamba-ssm-cache-dtype --mamba-block-size "
               "--prefix-cache-retention-interval"},
    {.reason = "a preempted request is computed again, not swapped out", .values = "--swap-space"},
    {.reason = "weights are loaded in one way, and only the files that are needed",
     .switches = "--use-tqdm-on-load --allow-deprecated-quantization",
     .values = "--safetensors-* --model-loader-extra-config --pt-load-map-location "
               "--max-parallel-loading-workers",
     .lists = "--ignore-patterns"},
    {.reason = "one process serves, on threads of its own",
     .values = "--api-server-count,-asc --renderer-num-workers"},
    {.reason = "drafts are one run of tokens, as long as --speculative-num-steps says",
     .values = "--speculative-num-draft-tokens"},
    {.reason = "cached tokens are always reported", .switches = "--enable-prompt-tokens-details"},
    {.reason = "tool calls need no flag", .switches = "--enable-auto-tool-choice"},
    {.reason = "reasoning needs no flag", .switches = "--enable-reasoning"},
    {.reason = "Octavo has its own grammar engine", .values = "--guided-decoding-backend"},
    {.reason = "/tokenizer_info is always served", .switches = "--enable-tokenizer-info-endpoint"},
    {.reason = "there is no /docs", .switches = "--disable-fastapi-docs --enable-offline-docs"},
    {.reason = "Cohere's API is not served",
     .switches = "--cohere-is-reasoning-model",
     .values = "--cohere-format"},
    {.reason = "statistics are only at /metrics, and always the same ones",
     .switches = "--disable-log-stats --aggregate-engine-logging --kv-cache-metrics "
                 "--cudagraph-metrics --enable-mfu-metrics --enable-logging-iteration-details "
                 "--enable-layerwise-nvtx-tracing",
     .values = "--kv-cache-metrics-sample --custom-histogram-buckets "
               "--show-hidden-metrics-for-version"},
    {.reason = "requests are logged without their text",
     .switches = "--enable-log-requests --disable-log-requests --enable-log-outputs "
                 "--enable-log-deltas --log-error-stack",
     .values = "--max-log-len"},
    {.reason = "--disable-uvicorn-access-log turns request lines off",
     .values = "--uvicorn-log-level --log-level --logging-config --log-config-file "
               "--disable-access-log-for-endpoints"},
};

constexpr Group kRefused[] = {
    {.reason = kOnlyTensorParallel,
     .values = "--pipeline-parallel-size,-pp,--pp-size --data-parallel-size,-dp,--dp-size,--dp "
               "--decode-context-parallel-size,-dcp --prefill-context-parallel-size,-pcp",
     .harmless = "1"},
    {.reason = "start ranks on several machines with mpirun",
     .switches = "--headless",
     .values = "--nnodes",
     .harmless = "1"},
    {.reason = "choose the first device with --device, as in cuda:1", .values = "--device-ids"},
    {.reason = "bind the program with numactl or taskset", .switches = "--numa-bind"},
    // Mistral's repositories have each file in both formats, and their cards ask for Mistral's.
    {.reason = kOwnFiles, .values = "--tokenizer-mode", .harmless = "auto hf slow mistral"},
    {.reason = kOwnFiles, .values = "--config-format", .harmless = "auto hf mistral"},
    {.reason = "download that revision, and give its folder to --tokenizer",
     .values = "--tokenizer-revision"},
    {.reason = "change config.json's keys with --hf-overrides", .values = "--hf-config-path"},
    {.reason = "give the window's length to --max-model-len",
     .switches = "--disable-sliding-window"},
    {.reason = "only --chat-template replaces the template",
     .switches = "--trust-request-chat-template"},
    {.reason = "the vision tower does not run by itself", .switches = "--mm-encoder-only"},
    {.reason = "the KV cache stays in this process", .values = "--kv-transfer-config"},
    {.reason = "the KV cache is sized by --kv-cache-memory-bytes",
     .values = "--num-gpu-blocks-override"},
    {.reason = "no Python code can be loaded",
     .values = "--middleware --*-plugin",
     .lists = "--logits-processors"},
    {.reason = "prompts are text or token ids",
     .switches = "--enable-prompt-embeds --enable-mm-embeds"},
    {.reason = kNoOffloading,
     .switches = "--enable-sleep-mode",
     .values = "--cpu-offload-gb --offload-group-size",
     .harmless = "0 0.0"},
    {.reason = "requests have no priority", .values = "--scheduling-policy", .harmless = "fcfs"},
    {.reason = "logprobs are the model's own, before any sampling rule",
     .values = "--logprobs-mode",
     .harmless = "raw_logprobs"},
    {.reason = "Octavo has its own grammar engine, which has no settings",
     .values = "--structured-outputs-config",
     .harmless = R"({} {"backend":"auto"} {"backend":"xgrammar"} {"backend":"guidance"})"},
    {.reason = kOwnReplies,
     .switches = "--return-tokens-as-token-ids --enable-force-include-usage "
                 "--enable-request-id-headers --enable-per-request-metrics "
                 "--enable-return-routed-experts --return-sampling-mask",
     .values = "--response-role",
     .harmless = "assistant"},
    {.reason = "drafts are one run of tokens, not a tree",
     .values = "--speculative-eagle-topk",
     .harmless = "1"},
    {.reason = "drafts are set up with --speculative-config", .values = "--speculative-*"},
    {.reason = "TLS is not built. Put a proxy in front",
     .switches = "--enable-ssl-refresh",
     .values = "--ssl-*"},
    {.reason = "the server listens only on TCP. Use --host and --port", .values = "--uds"},
};

bool fits_pattern(std::string_view name, std::string_view pattern) {
  const size_t star = pattern.find('*');
  return star != pattern.npos && name.size() >= pattern.size() &&
         name.find_first_not_of("abcdefghijklmnopqrstuvwxyz0123456789-") == name.npos &&
         !name.starts_with("---") && name.starts_with(pattern.substr(0, star)) &&
         name.ends_with(pattern.substr(star + 1));
}

struct Entry {
  const Group* group = nullptr;
  Flag::Kind kind = Flag::Kind::kValue;
  std::string names;
};

std::optional<Entry> find_entry(std::span<const Group> groups, const std::string& name,
                                bool by_pattern) {
  using enum Flag::Kind;
  for (const Group& group : groups) {
    // As JSON, any value may also be built key by key.
    for (const auto& [kind, flags] :
         {std::pair(kSwitch, group.switches), std::pair(kJson, group.values),
          std::pair(kList, group.lists)}) {
      if (flags.empty()) continue;
      for (const std::string& names : split_at(' ', flags)) {
        if (by_pattern && fits_pattern(name, names)) return Entry{&group, kind, name};
        if (names.find('*') == names.npos && std::ranges::count(split_at(',', names), name) > 0) {
          return Entry{&group, kind, names};
        }
      }
    }
  }
  return std::nullopt;
}

void add_noted(FlagTable& table, const Entry& flag, std::vector<std::string>& notes) {
  const std::string note =
      fmt::format("{} has no effect: {}.", split_at(',', flag.names).front(), flag.group->reason);
  table.add_reader(flag.kind, flag.names, "", "",
                   [&notes, note](const std::string& /*value*/) { notes.push_back(note); });
}

void add_refused(FlagTable& table, const Entry& flag, std::vector<std::string>& notes) {
  table.add_reader(flag.kind, flag.names, "", "", [&notes, flag](std::string value) {
    const Group& group = *flag.group;
    const bool is_switch = flag.kind == Flag::Kind::kSwitch;
    const std::vector<std::string> harmless = split_at(' ', group.harmless);
    std::erase(value, ' ');
    if (is_switch ? !parse_switch(value)
                  : !value.empty() && std::ranges::count(harmless, value) > 0) {
      return notes.push_back(fmt::format("{} is {}, which changes nothing: {}.",
                                         split_at(',', flag.names).front(), value, group.reason));
    }
    if (group.harmless.empty() || is_switch) {
      throw UsageError(fmt::format("is not supported: {}", group.reason));
    }
    throw UsageError(
        fmt::format("takes only {}, not '{}': {}", harmless.front(), value, group.reason));
  });
}

}  // namespace

void add_unused_vllm_flags(FlagTable& table, std::vector<std::string>& notes) {
  table.on_unknown_name([&table, &notes](const std::string& name) {
    for (const bool by_pattern : {false, true}) {
      if (const auto flag = find_entry(kNoted, name, by_pattern))
        return add_noted(table, *flag, notes);
      if (const auto flag = find_entry(kRefused, name, by_pattern)) {
        return add_refused(table, *flag, notes);
      }
    }
  });
}

}  // namespace octavo
