#include "cli/command_line.h"

#include <gmock/gmock.h>

#include "cli/curl_example.h"
#include "cli/parse.h"

namespace octavo {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;

TEST(CommandLine, ServeListensOnLoopbackByDefault) {
  const auto serve = std::get<ServeCommand>(parse("serve org/model"));
  EXPECT_EQ(serve.engine.model, "org/model");
  EXPECT_EQ(serve.host, "127.0.0.1");
  EXPECT_EQ(serve.port, 8000);
}

TEST(CommandLine, EveryModelFlagReachesItsOption) {
  const EngineOptions engine =
      std::get<InspectCommand>(
          parse("inspect --model m_1 --tokenizer t --chat_template=a_b.jinja --revision r "
                "--hf-token hf_x --download-dir d --load-format dummy -q int8 --dtype half "
                "--kv_cache_dtype fp8_e4m3 --max-model-len 32K --max-num-seqs 010 "
                "--max-num-batched-tokens 2k --kv-cache-memory-bytes 1.5G --threads 3"))
          .engine;
  EXPECT_THAT((std::vector<std::string>{engine.model, engine.tokenizer, engine.chat_template,
                                        engine.hub.revision, engine.hub.token,
                                        engine.hub.cache_folder, engine.quantization}),
              ElementsAre("m_1", "t", "a_b.jinja", "r", "hf_x", "d", "int8"));
  EXPECT_EQ(engine.load_format, LoadFormat::kDummy);
  EXPECT_EQ(engine.dtype, DType::kFloat16);
  EXPECT_EQ(engine.kv_cache_dtype, DType::kFloat8);
  EXPECT_EQ(engine.max_model_len, 32768);
  EXPECT_EQ(engine.max_num_seqs, 10);
  EXPECT_EQ(engine.max_num_batched_tokens, 2000);
  EXPECT_EQ(engine.kv_cache_memory_bytes, uint64_t{3} << 29);
  EXPECT_EQ(engine.threads, 3);
}

TEST(CommandLine, LastValueWinsAndNamesAreAList) {
  const auto serve = std::get<ServeCommand>(
      parse("serve m --port 1 --served-model-name a b --max-model-len 9 --port=2 "
            "--max-model-len -1"));
  EXPECT_EQ(serve.port, 2);
  EXPECT_EQ(serve.engine.max_model_len, std::nullopt);
  EXPECT_THAT(serve.served_model_names, ElementsAre("a", "b"));
}

TEST(CommandLine, RunFindsItsPromptWithEitherWayToNameTheModel) {
  EXPECT_EQ(std::get<RunCommand>(parse("run m")).prompt, std::nullopt);
  EXPECT_EQ(std::get<RunCommand>(parse("run m serve")).prompt, "serve");
  EXPECT_EQ(std::get<RunCommand>(parse("run hello --model m")).prompt, "hello");
  EXPECT_EQ(std::get<RunCommand>(parse("run m -- --odd_text")).prompt, "--odd_text");
  EXPECT_EQ(std::get<RunCommand>(parse_command_line({"run", "m", ""})).prompt, "");
  EXPECT_EQ(std::get<RunCommand>(parse("run m [a,b]")).prompt, "[a,b]");
}

TEST(CommandLine, EvalFlagsReachTheCommand) {
  const auto eval = std::get<EvalCommand>(
      parse("eval m --text t --join-rows --context 1K --windows 3 --baseline b --max-kl 0.5 --json "
            "--numerics checkpoint"));
  EXPECT_EQ(std::tie(eval.text_file, eval.context, eval.windows, eval.baseline, eval.max_kl),
            std::tuple("t", 1024, 3, "b", 0.5));
  EXPECT_TRUE(eval.join_rows && eval.json && eval.engine.checkpoint_numerics);
}

TEST(CommandLine, QuantizeFlagsReachTheCommand) {
  const auto command = std::get<QuantizeCommand>(
      parse("quantize m -o d --scheme fp8-block --format compressed-tensors --calibration c "
            "--samples 3 --sample-tokens 64 --exclude *.a --exclude b c --force --json"));
  const QuantizeOptions& options = command.quantize;
  EXPECT_EQ(std::tie(options.output, options.scheme, options.format, options.calibration),
            std::tuple("d", Scheme::kFp8Block, Dialect::kCompressedTensors, "c"));
  EXPECT_EQ(std::tie(options.samples, options.sample_tokens), std::tuple(3, 64));
  EXPECT_THAT(options.exclude, ElementsAre("*.a", "b", "c"));
  EXPECT_TRUE(options.force && command.json);
}

TEST(CommandLine, HelpHasAnExampleThatParses) {
  for (const std::string command : {"", "serve", "run", "eval", "quantize", "inspect"}) {
    const std::string help = std::get<PrintCommand>(parse(command + " --help")).text;
    const size_t example = help.find("Example:\n  octavo " + command);
    ASSERT_NE(example, std::string::npos) << help;
    const std::string line = help.substr(help.find("octavo ", example) + 7);
    EXPECT_EQ(usage_error_of(line.substr(0, line.find('\''))), "(nothing was thrown)");
  }
}

TEST(CommandLine, MistakesAreNamed) {
  const std::pair<const char*, const char*> cases[] = {
      {"", "Name a command"},
      {"srve m", "did not expect 'srve'"},
      {"serve", "Name a model"},
      {"serve a --model b", "Both --model and 'a'"},
      {"run a b --model c", "Both --model and 'a'"},
      {"serve a b", "did not expect 'b'"},
      {"serve --most_pages 2 m", "does not support --most-pages."},
      {"serve m -dpn 2", "does not support -dpn."},
      {"serve m --api-kye=secret", "does not support --api-kye."},
      {"serve m --served-model-name a --most-pages", "does not support --most-pages."},
      {"serve m --api-key --port 1", "--api-key needs a value."},
      {"serve m --api-key=", "--api-key must be printable ASCII, not empty"},
      {"serve m --port.x 1", "--port takes no key"},
      {"serve m --no-port", "does not support --no-port."},
      {"serve m --no-enforce-eager=1", "takes no value"},
      {"serve m --allow-credentials=maybe", "not 'maybe'"},
      {"serve m --hf-overrides [1]", "--hf-overrides takes a JSON object"},
      {"serve m --hf-overrides {a} --hf-overrides.b 1", "--hf-overrides: its value"},
      {"serve m --hf-overrides.a..b 1", "keys after its name"},
      {"serve m --allowed-origins *", "--allowed-origins takes a JSON list of strings"},
      {"serve m --allowed-origins [1]", "--allowed-origins takes a JSON list of strings"},
      {"serve m --tool-call-parser pythonic", "--tool-call-parser: "},
      {"serve m --reasoning-parser granite", "granite"},
      {"serve m --gpu-memory-utilization 0", "above 0"},
      {"serve m --context-length x", "--context-length takes"},
      {"quantize m --scheme int8", "--output FOLDER is required"},
      {"quantize m -o d --scheme int4", "--scheme takes one of fp8-kv, "},
      {"quantize m -o d --scheme int8 --dtype half", "does not support --dtype."},
      {"eval m", "--text FILE is required"},
      {"eval m --text t --max-kl 1", "--max-kl needs --baseline."},
      {"eval m --text t --context 1", "--context must be at least 2."},
      {"eval m --text t --baseline b --max-kl -1", "--max-kl takes"},
      {"run m --port 1", "does not support --port."},
      {"serve m --port", "--port"},
      {"serve m --port 65536", "--port takes a whole number from 0 to 65535, not '65536'."},
      {"serve m -q gguf", "--quantization takes one of auto, int8,"},
      {"serve m --kv-cache-dtype fp8_e5m2", "not 'fp8_e5m2'"},
      {"serve m --load-format gguf", "--load-format"},
      {"serve m --max-model-len 0", "--max-model-len"},
      {"serve m --max-model-len 1.5", "--max-model-len"},
      {"serve m --max-model-len 4G", "--max-model-len"},
      {"serve m --max-model-len nank", "--max-model-len"},
      {"serve m --threads 0", "--threads"},
      {"run m --temperature nan", "--temperature"}};
  for (const auto& [line, words] : cases)
    EXPECT_THAT(usage_error_of(line), HasSubstr(words)) << line;
}

TEST(CurlExample, QuotesTheModelsNameForJsonAndThenForTheShell) {
  EXPECT_EQ(
      curl_example("http://[::1]:80", "it's \"$x\"\n", ExampleKind::kCompletion),
      R"(curl 'http://[::1]:80/v1/completions' -H 'Content-Type: application/json' -d )"
      R"('{"model":"it'\''s \"$x\"\n","prompt":"The capital of France is","temperature":0}')");
}

}  // namespace
}  // namespace octavo
