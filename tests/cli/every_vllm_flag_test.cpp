// Each flag of `vllm serve` 0.32 is honoured, or cannot change an answer and leaves a note, or is
// refused by name. Those that take a value are written with one.
#include <gmock/gmock.h>

#include <set>

#include "cli/parse.h"

namespace octavo {
namespace {

using ::testing::Contains;
using ::testing::HasSubstr;
using ::testing::StartsWith;

constexpr size_t kFlagsOfVllm = 316;

constexpr const char* kNoted = R"(
    --aggregate-engine-logging --all2all-backend=9 --allow-deprecated-quantization
    --allowed-local-media-path=9 --api-server-count=9 --async-scheduling --attention-backend=9
    --attention-config=9 --block-size=9 --code-revision=9 --cohere-format=9
    --cohere-is-reasoning-model --compilation-config=9 --cpu-distributed-timeout-seconds=9
    --cudagraph-capture-sizes=9 --cudagraph-metrics --custom-histogram-buckets=9
    --dbo-decode-token-threshold=9 --dbo-prefill-token-threshold=9
    --disable-access-log-for-endpoints=9 --disable-cascade-attn --disable-chunked-mm-input
    --disable-custom-all-reduce --disable-fastapi-docs --disable-hybrid-kv-cache-manager
    --disable-log-stats --distributed-executor-backend=9 --distributed-timeout-seconds=9
    --enable-auto-tool-choice --enable-batch-sharded-sampling --enable-chunked-prefill
    --enable-dbo --enable-ep-weight-filter --enable-eplb --enable-expert-parallel
    --enable-flash-late-interaction --enable-flashinfer-autotune --enable-hc-sp
    --enable-layerwise-nvtx-tracing --enable-log-deltas --enable-log-outputs
    --enable-log-requests --enable-logging-iteration-details
    --enable-mamba-cache-stochastic-rounding --enable-mamba-shared-prefix-checkpoint
    --enable-mfu-metrics --enable-offline-docs --enable-prompt-tokens-details
    --enable-shm-tensor-arena --enable-tokenizer-info-endpoint --eplb-config=9
    --expert-placement-strategy=9 --fully-sharded-loras --gdn-prefill-backend=9
    --ignore-patterns=9 --interleave-mm-strings --ir-op-priority=9 --jit-monitor-mode=9
    --jit-monitor-verbose --kda-decode-backend=9 --kda-prefill-backend=9 --kernel-config=9
    --kv-cache-metrics --kv-cache-metrics-sample=9 --kv-sharing-fast-prefill --linear-backend=9
    --log-config-file=9 --log-error-stack --log-level=9 --logging-config=9
    --long-prefill-token-threshold-adaptive --long-prefill-token-threshold=9 --lora-dtype=9
    --mamba-backend=9 --mamba-block-size=9 --mamba-cache-dtype=9 --mamba-cache-mode=9
    --mamba-cache-philox-rounds=9 --mamba-ssm-cache-dtype=9 --mamba-ssu-algorithm=9
    --max-cpu-loras=9 --max-cudagraph-capture-size=9 --max-log-len=9 --max-lora-rank=9
    --max-loras=9 --max-num-scheduled-tokens=9 --max-parallel-loading-workers=9
    --media-io-kwargs=9 --mm-device-do-normalize --mm-encoder-attn-backend=9
    --mm-encoder-attn-dtype=9 --mm-encoder-fp8-scale-path=9 --mm-encoder-fp8-scale-save-margin=9
    --mm-encoder-fp8-scale-save-path=9 --mm-encoder-tp-mode=9 --mm-hasher-algorithm=9
    --mm-ipc-gpu-memory-gb=9 --mm-processor-cache-gb=9 --mm-processor-cache-type=9
    --mm-processor-device=9 --mm-shm-cache-max-object-size-mb=9 --mm-tensor-ipc=9 --model-impl=9
    --model-loader-extra-config=9 --moe-backend=9 --optimization-level=9 --performance-mode=9
    --prefill-schedule-interval=9 --prefix-cache-retention-interval=9
    --prefix-caching-hash-algo=9 --prefix-match-unit=9 --pt-load-map-location=9
    --ray-workers-use-nsight --renderer-num-workers=9 --replayssm-buffer-len=9
    --safetensors-load-strategy=9 --safetensors-prefetch-block-size=9
    --safetensors-prefetch-num-threads=9 --scheduler-reserve-full-isl
    --show-hidden-metrics-for-version=9 --skip-mm-profiling --sparse-indexer-topk-backend=9
    --specialize-active-lora --stream-interval=9 --swa-bounded-replay --trust-remote-code
    --trust-request-mm-kwargs --ubatch-size=9 --use-fp64-gumbel --use-replayssm
    --use-tqdm-on-load --uvicorn-log-level=9 --video-pruning-method=9 --video-pruning-rate=9
    --watermark=9)";

constexpr const char* kRefused = R"(
    --additional-config=9 --anthropic-disabled-thinking-effort=9 --aux-output-config=9
    --collect-detailed-traces=9 --config-format=9 --cp-kv-cache-interleave-size=9
    --cpu-offload-gb=9 --cpu-offload-params=9 --data-parallel-address=9 --data-parallel-backend=9
    --data-parallel-external-lb --data-parallel-hybrid-lb --data-parallel-multi-port-external-lb
    --data-parallel-rank=9 --data-parallel-rpc-port=9 --data-parallel-size-local=9
    --data-parallel-size=9 --data-parallel-start-rank=9 --data-parallel-supervisor-port=9
    --dcp-comm-backend=9 --dcp-kv-cache-interleave-size=9 --dcp-q-replicate
    --decode-context-parallel-size=9 --default-mm-loras=9 --device-ids=9 --diffusion-config=9
    --disable-nccl-for-dp-synchronization --disable-sliding-window
    --dp-supervisor-probe-failure-threshold=9 --dp-supervisor-probe-interval-s=9
    --dp-supervisor-probe-timeout-s=9 --dp-sync-interval=9 --ec-manager-config=9
    --ec-transfer-config=9 --elastic-ep-max-dp-size=9 --enable-cumem-allocator
    --enable-elastic-ep --enable-fault-tolerance --enable-force-include-usage
    --enable-mixed-moe-lora-format --enable-mm-embeds --enable-moe-shared-loras
    --enable-nccl-comm-suspend --enable-per-request-metrics --enable-prompt-embeds
    --enable-request-id-headers --enable-return-routed-experts --enable-scale-out
    --enable-server-load-tracking --enable-sleep-mode --enable-ssl-refresh
    --enable-tower-connector-lora --enable-trace-replay --engram-config=9
    --exclude-tools-when-tool-choice-none --fail-on-environ-validation --fault-tolerance-config=9
    --fingerprint-mode=9 --fingerprint-value=9 --grpc --grpc-port=9 --h11-max-header-count=9
    --h11-max-incomplete-event-size=9 --headless --hf-config-path=9 --io-processor-plugin=9
    --kv-cache-dtype-skip-layers=9 --kv-events-config=9 --kv-offloading-backend=9
    --kv-offloading-size=9 --kv-transfer-config=9 --logits-processors=9 --logprobs-mode=9
    --lora-target-modules=9 --master-addr=9 --master-port=9 --max-lora-cls-labels=9
    --max-num-active-seqs=9 --max-num-queued-tokens=9 --middleware=9 --mm-encoder-only
    --model-class-overrides=9 --nnodes=9 --node-rank=9 --num-gpu-blocks-override=9 --numa-bind
    --numa-bind-cpus=9 --numa-bind-nodes=9 --offload-backend=9 --offload-group-size=9
    --offload-num-in-group=9 --offload-params=9 --offload-prefetch-step=9
    --otlp-traces-endpoint=9 --per-request-spec-decode-metrics=9 --pipeline-parallel-size=9
    --prefill-context-parallel-size=9 --profiler-config=9 --quantization-config=9
    --reasoning-config=9 --reasoning-parser-plugin=9 --response-role=9 --return-sampling-mask
    --return-tokens-as-token-ids --scheduler-cls=9 --scheduling-policy=9 --skip-tokenizer-init
    --sleep-mode-offload-cudagraph --sleep-preserve-parameter-names=9 --ssl-ca-certs=9
    --ssl-cert-reqs=9 --ssl-certfile=9 --ssl-ciphers=9 --ssl-keyfile=9
    --structured-outputs-config=9 --tokenizer-mode=9 --tokenizer-revision=9 --tokens-only
    --tool-parser-plugin=9 --tool-server=9 --tool-strict-level=9 --trust-request-chat-template
    --uds=9 --watermark-config=9 --weight-transfer-config=9 --worker-cls=9
    --worker-extension-cls=9)";

struct Honoured {
  std::string flag;
  bool (*has_effect)(const ServeCommand&);
};

#define EFFECT(condition) [](const ServeCommand& serve) -> bool { return serve.condition; }

const std::vector<Honoured> kHonoured = {
    {"--model=a", EFFECT(engine.model == "a")},
    {"--tokenizer=a", EFFECT(engine.tokenizer == "a")},
    {"--revision=a", EFFECT(engine.hub.revision == "a")},
    {"--hf-token=a", EFFECT(engine.hub.token == "a")},
    {"--download-dir=a", EFFECT(engine.hub.cache_folder == "a")},
    {"--load-format=dummy", EFFECT(engine.load_format == LoadFormat::kDummy)},
    {"--hf-overrides={}", EFFECT(engine.hf_overrides.text() == "{}")},
    {"--generation-config=a", EFFECT(engine.generation_config == "a")},
    {"--override-generation-config={}", EFFECT(engine.override_generation_config.text() == "{}")},
    {"--chat-template=a", EFFECT(engine.chat_template == "a")},
    {"--chat-template-content-format=openai", EFFECT(engine.content_as_parts)},
    {"--dtype=float32", EFFECT(engine.dtype == DType::kFloat32)},
    {"--quantization=fp8", EFFECT(engine.quantization == "fp8")},
    {"--kv-cache-dtype=fp8", EFFECT(engine.kv_cache_dtype == DType::kFloat8)},
    {"--enforce-eager", EFFECT(engine.enforce_eager)},
    {"--max-model-len=9", EFFECT(engine.max_model_len == 9)},
    {"--max-num-seqs=9", EFFECT(engine.max_num_seqs == 9)},
    {"--max-num-batched-tokens=9", EFFECT(engine.max_num_batched_tokens == 9)},
    {"--max-num-queued-reqs=9", EFFECT(max_num_queued_reqs == 9)},
    {"--tensor-parallel-size=9", EFFECT(engine.tensor_parallel_size == 9)},
    {"--gpu-memory-utilization=0.5", EFFECT(engine.gpu_memory_utilization == 0.5)},
    {"--kv-cache-memory-bytes=9", EFFECT(engine.kv_cache_memory_bytes == 9U)},
    {"--no-enable-prefix-caching", EFFECT(engine.enable_prefix_caching == false)},
    {"--speculative-config={}", EFFECT(engine.speculative_config.text() == "{}")},
    {"--spec-method=a", EFFECT(engine.speculative_config.text() == R"({"method":"a"})")},
    {"--spec-model=a", EFFECT(engine.speculative_config.text() == R"({"model":"a"})")},
    {"--spec-tokens=9",
     EFFECT(engine.speculative_config.text() == R"({"num_speculative_tokens":9})")},
    {"--lora-modules=a=b --enable-lora", EFFECT(engine.adapters.size() == 1)},
    {"--runner=pooling", EFFECT(engine.pooling == true)},
    {"--convert=embed", EFFECT(engine.pooling == true)},
    {"--pooler-config={}", EFFECT(engine.pooler_config.text() == "{}")},
    {"--language-model-only", EFFECT(engine.max_images == 0)},
    {R"(--limit-mm-per-prompt={"image":2})", EFFECT(engine.max_images == 2)},
    {"--mm-processor-kwargs={}", EFFECT(engine.mm_processor_kwargs.text() == "{}")},
    {"--allowed-media-domains=a", EFFECT(routes.allowed_media_domains.size() == 1)},
    {"--seed=9", EFFECT(routes.seed == 9U)},
    {"--max-logprobs=9", EFFECT(routes.max_logprobs == 9)},
    {"--reasoning-parser=qwen3", EFFECT(routes.parsers.reasoning == ReasoningFormat::kQwen3)},
    {"--tool-call-parser=hermes", EFFECT(routes.parsers.tools == ToolFormat::kHermes)},
    {"--default-chat-template-kwargs={}",
     EFFECT(routes.default_chat_template_kwargs.text() == "{}")},
    {"--served-model-name=a", EFFECT(served_model_names.size() == 1)},
    {"--host=a", EFFECT(host == "a")},
    {"--root-path=/a", EFFECT(routes.root_path == "/a")},
    {"--port=9", EFFECT(port == 9)},
    {"--shutdown-timeout=9", EFFECT(limits.drain_time == std::chrono::seconds(9))},
    {"--sse-keep-alive-interval=9", EFFECT(limits.keep_alive_time == std::chrono::seconds(9))},
    {"--disable-uvicorn-access-log", EFFECT(disable_access_log)},
    {"--api-key=a", EFFECT(access.api_keys == std::vector<std::string>{"a"})},
    {"--allow-credentials", EFFECT(access.allow_credentials)},
    {R"(--allowed-origins=["a"])", EFFECT(access.allowed_origins == std::vector<std::string>{"a"})},
    {R"(--allowed-methods=["a"])", EFFECT(access.allowed_methods == std::vector<std::string>{"a"})},
    {R"(--allowed-headers=["a"])", EFFECT(access.allowed_headers == std::vector<std::string>{"a"})},
};

std::vector<std::string> words_of(const char* text) {
  std::istringstream words(text);
  return {std::istream_iterator<std::string>(words), {}};
}

std::string name_in(const std::string& flag) { return flag.substr(0, flag.find('=')); }

// A switch that was mistaken for another kind of flag would take the flag after it, or fail.
ServeCommand serve_with(const std::string& flag) {
  return std::get<ServeCommand>(parse("serve --model m " + flag + " --threads 1"));
}

TEST(EveryVllmFlag, IsInOneOfTheTables) {
  // These have tests of their own.
  std::set<std::string> names = {"--config", "--enable-lora"};
  for (const Honoured& each : kHonoured) names.insert(name_in(each.flag));
  for (const char* table : {kNoted, kRefused}) {
    for (const std::string& flag : words_of(table)) names.insert(name_in(flag));
  }
  EXPECT_EQ(names.size(), kFlagsOfVllm);
}

TEST(EveryVllmFlag, AnHonouredOneReachesItsSetting) {
  const ServeCommand plain = serve_with("");
  for (const auto& [flag, has_effect] : kHonoured) {
    EXPECT_FALSE(has_effect(plain)) << flag;
    EXPECT_TRUE(has_effect(serve_with(flag))) << flag;
  }
}

TEST(EveryVllmFlag, AHarmlessOneLeavesANote) {
  for (const std::string& flag : words_of(kNoted)) {
    EXPECT_THAT(serve_with(flag).notes, Contains(StartsWith(name_in(flag) + " has no effect: ")));
  }
}

TEST(EveryVllmFlag, AnyOtherIsRefusedByName) {
  for (const std::string& flag : words_of(kRefused)) {
    EXPECT_THAT(usage_error_of("serve m " + flag), HasSubstr(name_in(flag)));
  }
}

}  // namespace
}  // namespace octavo
