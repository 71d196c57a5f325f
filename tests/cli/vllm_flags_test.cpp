#include <gmock/gmock.h>

#include <cstdlib>
#include <random>

#include "cli/parse.h"
#include "loader/speculation_options.h"
#include "support/temp_folder.h"

namespace octavo {
namespace {

using namespace std::chrono_literals;
using ::testing::AllOf;
using ::testing::Contains;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::Not;
using ::testing::StartsWith;

ServeCommand serve(const std::string& flags) {
  return std::get<ServeCommand>(parse("serve " + flags));
}

std::string name_in(const std::string& flag) { return flag.substr(0, flag.find_first_of(" .=")); }

TEST(VllmFlags, ServerFlagsReachTheirSettings) {
  const ServeCommand command = serve(
      R"(m --api-key a b --allowed-origins ["http://x","http://y"] --allow-credentials --seed 7 )"
      R"(--max-logprobs 3 --tool-call-parser qwen3_coder --reasoning-parser qwen3 )"
      R"(--default-chat-template-kwargs.enable_thinking false --shutdown-timeout 2 )"
      R"(--idle-timeout 0.5 --sse-keep-alive-interval 0 --generation-config vllm)");
  EXPECT_THAT(command.access.api_keys, ElementsAre("a", "b"));
  EXPECT_THAT(command.access.allowed_origins, ElementsAre("http://x", "http://y"));
  EXPECT_TRUE(command.access.allow_credentials);
  EXPECT_EQ(command.routes.seed, 7U);
  EXPECT_EQ(command.routes.max_logprobs, 3);
  EXPECT_EQ(command.routes.parsers.tools, ToolFormat::kQwen3Xml);
  EXPECT_EQ(command.routes.parsers.reasoning, ReasoningFormat::kQwen3);
  EXPECT_EQ(dump_json(*command.routes.default_chat_template_kwargs),
            R"({"enable_thinking":false})");
  EXPECT_EQ(command.limits.drain_time, 2s);
  EXPECT_EQ(command.limits.idle_time, 500ms);
  EXPECT_EQ(command.limits.keep_alive_time, 0s);
  EXPECT_EQ(command.engine.generation_config, "vllm");
}

TEST(VllmFlags, SglangSpellingsWork) {
  const EngineOptions engine =
      serve(
          "--model-path m --tp-size 2 --context-length 4k --mem-fraction-static 0.5 "
          "--max-running-requests 3 --chunked-prefill-size 64")
          .engine;
  EXPECT_EQ(std::tie(engine.model, engine.max_model_len, engine.gpu_memory_utilization,
                     engine.max_num_seqs, engine.max_num_batched_tokens),
            std::tuple("m", 4000, 0.5, 3, 64));
  EXPECT_EQ(engine.tensor_parallel_size, 2);
}

TEST(VllmFlags, ThoseOfTheModelsCardsWork) {
  const std::string yarn = R"({"rope_type":"yarn","factor":4.0})";
  const std::string overrides = R"({"rope_scaling":)" + yarn + "}";
  EXPECT_EQ(serve("m --rope-scaling " + yarn).engine.hf_overrides.text(), overrides);
  EXPECT_EQ(serve("m --json-model-override-args " + overrides).engine.hf_overrides.text(),
            overrides);
  EXPECT_EQ(serve("m --rope-theta 1e6 --hf-overrides.a 1").engine.hf_overrides.text(),
            R"({"a":1,"rope_theta":1000000.0})");
  EXPECT_THAT(usage_error_of("serve m --rope-scaling {} --hf-overrides " + overrides),
              StartsWith("--rope-scaling sets 'rope_scaling', which another flag has set"));
  const SpeculationOptions drafts = parse_speculation(
      serve("m --speculative-algo NEXTN --speculative-num-steps 3 --speculative-eagle-topk 1 "
            "--speculative-num-draft-tokens 4")
          .engine);
  EXPECT_EQ(std::tie(drafts.method, drafts.max_drafts), std::tuple(DraftMethod::kDraftHead, 3));
  const ServeCommand nemo = serve(
      "m --tokenizer_mode mistral --config_format mistral --load_format mistral --tensor-parallel "
      "2");
  EXPECT_THAT(nemo.notes, Contains(HasSubstr("Hugging Face's format")).Times(2));
  EXPECT_EQ(nemo.engine.tensor_parallel_size, 2);
}

TEST(ModelName, APastedAddressBecomesAnIdAndARevision) {
  const EngineOptions engine = serve("https://huggingface.co/a/b/tree/v2?token=secret").engine;
  EXPECT_EQ(std::tie(engine.model, engine.hub.revision), std::tuple("a/b", "v2"));
  EXPECT_EQ(
      std::get<BenchCommand>(parse("bench hf.co/a/b:Q8_0 --url http://127.0.0.1:1")).engine.model,
      "hf.co/a/b:Q8_0");
}

TEST(VllmFlags, TensorParallelSizeHasEverySpellingAndALimit) {
  for (const std::string flag : {"--tensor-parallel-size 4", "-tp 4", "-tp=4", "--tp 4"}) {
    EXPECT_EQ(serve(flag + " m").engine.tensor_parallel_size, 4) << flag;
  }
  for (const std::string size : {"0", "65", "two"}) {
    EXPECT_THAT(usage_error_of("serve m -tp " + size), StartsWith("--tensor-parallel-size "));
  }
}

TEST(VllmFlags, DottedKeysBuildJsonAndKeepTheirUnderscores) {
  EXPECT_EQ(serve(R"(m --hf_overrides {"a":1} --hf-overrides.rope_scaling.rope_type yarn )"
                  R"(--hf-overrides.rope_scaling.factor=4.5 --hf-overrides.b True )"
                  R"(--hf-overrides.c+ x,y --hf-overrides.c+ z --hf-overrides.d -1)")
                .engine.hf_overrides.text(),
            R"({"a":1,"rope_scaling":{"rope_type":"yarn","factor":4.5},"b":true,)"
            R"("c":["x","y","z"],"d":-1})");
  EXPECT_EQ(serve("m --hf-overrides.a 1 --hf-overrides {}").engine.hf_overrides.text(), "{}");
}

TEST(VllmFlags, LastOfASwitchAndItsNegationWinsAndEndsAList) {
  EXPECT_FALSE(serve("m --allow-credentials --no_allow_credentials").access.allow_credentials);
  const ServeCommand command = serve("--no-allow-credentials --api-key a --allow-credentials m");
  EXPECT_TRUE(command.access.allow_credentials);
  EXPECT_THAT(command.access.api_keys, ElementsAre("a"));
}

TEST(DeviceFlag, IsOnEveryCommand) {
  for (const std::string start : {"serve m", "run m", "eval m --text t", "bench m", "inspect m",
                                  "quantize m -o d --scheme int8", "self-test"}) {
    std::visit(
        [&](const auto& command) {
          if constexpr (requires { command.engine; }) {
            EXPECT_EQ(command.engine.device, Device::kOpenCl) << start;
            EXPECT_EQ(command.engine.device_index, 2) << start;
            EXPECT_TRUE(command.engine.enforce_eager) << start;
          } else {
            ADD_FAILURE() << start;
          }
        },
        parse(start + " --device opencl:2 --enforce-eager"));
  }
  for (const std::string value :
       {"gpu", "cpu:0", "cuda:", "cuda:-1", "cuda:1x", "cuda:9999999999"}) {
    EXPECT_THAT(usage_error_of("run m --device " + value), StartsWith("--device takes auto, cpu"));
  }
  EXPECT_THAT(usage_error_of("self-test m"), HasSubstr("did not expect 'm'"));
}

TEST(VllmFlags, HarmlessOnesLeaveANoteWithTheirName) {
  for (const std::string& flag : split_at(
           ';',
           "--trust-remote-code;--max-loras 4;--compilation-config {};"
           "--distributed-executor-backend mp;--enable-chunked-prefill;--async-scheduling;"
           "--block-size 16;--attention-backend FLASH_ATTN;--enable-expert-parallel;"
           "--disable-custom-all-reduce;--mm-encoder-tp-mode data;"
           "--mamba-cache-mode align;--enable-prompt-tokens-details;"
           "--disable-log-stats;--enable-log-requests;--uvicorn-log-level warning;"
           "--tokenizer-mode auto;--pipeline-parallel-size 1;--data-parallel-size 1;--swap-space 4;"
           "--disable-log-requests;--guided-decoding-backend xgrammar;--enable-reasoning;"
           "--enable-auto-tool-choice;--cpu-offload-gb 0")) {
    EXPECT_THAT(serve(flag + " m").notes, Contains(StartsWith(name_in(flag) + ' '))) << flag;
  }
  for (const std::string flag : {"-O3", "-O 3", "-O.mode=3", "-cc.mode 3", "-cc={}", "-pp=1",
                                 "--no-enable-chunked-prefill"}) {
    EXPECT_EQ(serve(flag + " m").notes.size(), serve("m").notes.size() + 1) << flag;
  }
}

TEST(VllmFlags, OnesThatWouldChangeAnswersOrExposeTheServerAreRefusedByName) {
  for (const std::string& flag : split_at(
           ';',
           "--convert classify;--kv-transfer-config {};"
           "--logits-processors a;--middleware a;--tool-parser-plugin a;--enable-prompt-embeds;"
           "--quantization gguf;--pipeline-parallel-size 2;--data-parallel-size 2;"
           "--pp-size 2;--cpu-offload-gb 4;--ssl-keyfile k;--uds u;"
           "--speculative-model m;--speculative-algorithm EAGLE;"
           "--tokenizer-mode cohere")) {
    EXPECT_THAT(usage_error_of("serve m " + flag), StartsWith(name_in(flag) + ' '));
  }
  EXPECT_THAT(usage_error_of("serve m -pp 2"), StartsWith("--pipeline-parallel-size takes only 1"));
}

TEST(VllmFlags, VariablesFillWhatFlagsLeaveAndOthersGetOneNote) {
  const std::pair<const char*, const char*> variables[] = {{"VLLM_API_KEY", "from-env"},
                                                           {"VLLM_CPU_KVCACHE_SPACE", "2"},
                                                           {"VLLM_A", "secret"},
                                                           {"VLLM_B", "1"}};
  for (const auto& [name, value] : variables) ::setenv(name, value, 1);
  const ServeCommand plain = serve("m");
  EXPECT_THAT(plain.access.api_keys, ElementsAre("from-env"));
  EXPECT_EQ(plain.engine.kv_cache_memory_bytes, uint64_t{2} << 30);
  EXPECT_THAT(plain.notes, ElementsAre(AllOf(HasSubstr("VLLM_A, VLLM_B"), Not(HasSubstr("secret")),
                                             Not(HasSubstr("VLLM_API_KEY")))));
  const ServeCommand flagged = serve("m --api-key k --kv-cache-memory-bytes 5");
  EXPECT_THAT(flagged.access.api_keys, ElementsAre("k"));
  EXPECT_EQ(flagged.engine.kv_cache_memory_bytes, 5U);
  ::setenv("VLLM_CPU_KVCACHE_SPACE", "4GB", 1);
  EXPECT_THAT(usage_error_of("serve m"), StartsWith("VLLM_CPU_KVCACHE_SPACE takes a number"));
  for (const auto& [name, value] : variables) ::unsetenv(name);
}

TEST(VllmFlags, AnyMixOfWordsParsesOrIsAUsageError) {
  const std::vector<std::string> words = split_at(
      ' ',
      "serve run m  - -- --- = . -O -O9 -q -tp 1 -1 {} [ [] [a] --mm- --mm-a,b --mm-a -plugin "
      "--a-plugin --no- --no-json --api-key --model --hf-overrides --hf-overrides. "
      "--hf-overrides.+ --hf-overrides.a=\xff --enforce-eager --version --ssl-a= --help");
  std::mt19937 random(1);
  for (int round = 0; round < 500; ++round) {
    std::vector<std::string> arguments = {"serve"};
    for (size_t count = random() % 6; count > 0; --count) {
      arguments.push_back(words[random() % words.size()]);
    }
    try {
      parse_command_line(arguments);
    } catch (const UsageError& error) {
      ASSERT_STRNE(error.what(), "");
    }
  }
}

class ConfigFile : public ::testing::Test {
 protected:
  std::string flag_for(const std::string& text) {
    folder_.write("serve.yaml", text);
    return " --config " + (folder_.path() / "serve.yaml").string();
  }

 private:
  TempFolder folder_;
};

constexpr const char* kConfig = R"(# A comment.
model: from-file
port: 6379
max_model_len: 32K
served-model-name: [a, "b c"]
api-key: 007
allow-credentials: yes
no-disable-uvicorn-access-log: false
enable-lora: false
revision:
allowed-origins:
  - http://x
hf-overrides:
  rope_scaling: {rope_type: yarn, factor: 4.0}
  others: ["1", 1, y, off, null]
override-generation-config: '{"top_k": 3}'
)";

TEST_F(ConfigFile, HoldsValuesListsAndMaps) {
  const ServeCommand command = serve(flag_for(kConfig));
  EXPECT_EQ(std::tie(command.engine.model, command.port, command.engine.max_model_len),
            std::tuple("from-file", 6379, 32768));
  EXPECT_THAT(command.served_model_names, ElementsAre("a", "b c"));
  EXPECT_THAT(command.access.api_keys, ElementsAre("007"));
  EXPECT_THAT(command.access.allowed_origins, ElementsAre("http://x"));
  EXPECT_TRUE(command.access.allow_credentials);
  EXPECT_TRUE(command.disable_access_log);
  EXPECT_EQ(
      command.engine.hf_overrides.text(),
      R"({"rope_scaling":{"rope_type":"yarn","factor":4.0},"others":["1",1,"y",false,null]})");
  EXPECT_EQ(command.engine.override_generation_config.text(), R"({"top_k":3})");
}

TEST_F(ConfigFile, CommandLineWinsOnEitherSideOfIt) {
  const ServeCommand command =
      serve("m --port 1 -tp 1" + flag_for(std::string(kConfig) + "tensor-parallel-size: 4\n") +
            " --no-allow-credentials --served-model-name z");
  EXPECT_EQ(std::tie(command.engine.model, command.port), std::tuple("m", 1));
  EXPECT_FALSE(command.access.allow_credentials);
  EXPECT_THAT(command.served_model_names, ElementsAre("z"));
}

TEST_F(ConfigFile, NumbersMayHaveUnderscoresAsInPython) {
  const ServeCommand command =
      serve("m --max-num-seqs 1_0" +
            flag_for("max_model_len: 1_024\ngpu-memory-utilization: 0.7_5\nserved-model-name: 1_0\n"
                     "hf-overrides: {a: 1_000, b: '1_000', c: a_1}\n"
                     "chat-template-content-format: string\nenable-sleep-mode: false\n"));
  EXPECT_EQ(std::tie(command.engine.max_model_len, command.engine.gpu_memory_utilization,
                     command.engine.max_num_seqs),
            std::tuple(1024, 0.75, 10));
  EXPECT_THAT(command.served_model_names, ElementsAre("1_0"));
  EXPECT_EQ(command.engine.hf_overrides.text(), R"({"a":1000,"b":"1_000","c":"a_1"})");
  for (const std::string number : {"_1", "1_", "1__0"}) {
    EXPECT_THAT(usage_error_of("serve m --port " + number), StartsWith("--port takes"));
  }
}

TEST_F(ConfigFile, ListedModelsStartFromTheTopAndYieldToTheCommandLine) {
  const ServeCommand command = serve("--max-num-seqs 3" + flag_for(R"(
models:
  - {model: a, max-num-seqs: 9, lora-modules: [{name: x, path: y}]}
  - {model: b, quantization: auto, max-model-len: 7, served-model-name: c}
max-model-len: 5
quantization: int8
port: 1
)"));
  ASSERT_EQ(command.models.size(), 2U);
  const EngineOptions& first = command.models[0].engine;
  const EngineOptions& second = command.models[1].engine;
  EXPECT_EQ(std::tie(first.model, first.max_model_len, first.max_num_seqs), std::tuple("a", 5, 3));
  EXPECT_EQ(std::tie(second.model, second.max_model_len), std::tuple("b", 7));
  EXPECT_EQ(std::tuple(first.adapters.size(), second.adapters.size()), std::tuple(1U, 0U));
  EXPECT_EQ(std::tie(first.quantization, second.quantization), std::tuple("int8", ""));
  EXPECT_THAT(command.models[1].model_names(), ElementsAre("c"));
}

TEST_F(ConfigFile, MistakesInListedModelsAreNamed) {
  const std::pair<const char*, const char*> cases[] = {
      {"models:\n- model: a\n  api-key: k", "serve.yaml:3: 'api-key' is for the whole server"},
      {"models:\n- model: a\n- dtype: auto", "serve.yaml:3: this entry has no `model`"},
      {"models: [{model: a, modle: b}]", "'modle' is not a flag"},
      {"quantization: int8\nmodels: [{model: a, quantization: }]", "such as auto"},
      {"models: [{model: a, runner: generate, convert: embed}]", "excludes --runner generate"},
      {"models: [{model: a}, {model: a}]", "have the name 'a'"},
      {"models: [{model: a, lora-modules: [b=c]}, {model: b}]", "have the name 'b'"},
      {"tensor-parallel-size: 2\nmodels: [{model: a}, {model: b}]", "only one model"}};
  for (const auto& [text, words] : cases)
    EXPECT_THAT(usage_error_of("serve" + flag_for(text)), HasSubstr(words));
}

TEST_F(ConfigFile, TrueAsATokenMeansTheSavedLogin) {
  EXPECT_EQ(serve("m" + flag_for("hf-token: true")).engine.hub.token, "");
}

TEST_F(ConfigFile, ByteOrderMarkAndCrlfChangeNothing) {
  const ServeCommand command = serve(flag_for("\xEF\xBB\xBFmodel: m\r\n\r\nport: 1\r\n"));
  EXPECT_EQ(std::tie(command.engine.model, command.port), std::tuple("m", 1));
}

TEST_F(ConfigFile, MistakesAreNamedWithTheirLine) {
  const std::pair<std::string, const char*> cases[] = {
      {"host: h\nprot: 1", "serve.yaml:2: 'prot' is not a flag"},
      {"config: other.yaml", "'config' is not a flag"},
      {"\nport: 99999", "serve.yaml:2: 'port' takes a whole number"},
      {"port: [1, 2]", "where a single value belongs"},
      {"headless: true", "'headless' is not supported"},
      {"models: []", "'models' takes 1 to 64 entries"},
      {"models: [a, b]", "each like `- model: NAME`"},
      {"models: [{model: a}]", "name no other model"},
      {"enforce-eager: [true]", "takes true or false"},
      {"api-key:", "'api-key' has no value"},
      {"api-key: []", "'api-key' has no value"},
      {"port: 1\nhost: [", "this is not valid YAML"},
      {"port: 1\n---\napi-key: k", "more follows the first YAML document"},
      {",", "serve.yaml"},
      {"", "expected flags and values"},
      {"- port", "expected flags and values"},
      {"hf-overrides: &a {b: *a}", "more than 32 levels"},
      {"hf-overrides: " + std::string(100'000, '['), "serve.yaml:1"},
      {std::string(2 << 20, '#'), "the limit is 1048576"}};
  for (const auto& [text, words] : cases) {
    EXPECT_THAT(usage_error_of("serve m" + flag_for(text)), HasSubstr(words));
  }
  EXPECT_THAT(usage_error_of("serve m --config missing.yaml"), HasSubstr("missing.yaml"));
}

}  // namespace
}  // namespace octavo
