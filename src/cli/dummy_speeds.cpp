#include <algorithm>
#include <chrono>
#include <future>

#include "base/machine.h"
#include "base/printable.h"
#include "base/random.h"
#include "cli/dummy_shapes.h"
#include "cli/self_test.h"
#include "engine/engine.h"
#include "loader/model_report.h"

namespace octavo {
namespace {

using Clock = std::chrono::steady_clock;

struct Shape {
  const char* name;
  // "int8", or empty for BF16.
  const char* quantization;
  // The keys of config.json.
  const char* config;
};

constexpr const char* kTiny = R"("model_type": "qwen3", "num_hidden_layers": 2,
    "hidden_size": 128, "intermediate_size": 256, "num_attention_heads": 2,
    "num_key_value_heads": 1, "head_dim": 64, "vocab_size": 512)";
constexpr const char* kSmallQwen = R"("model_type": "qwen3", "num_hidden_layers": 28,
    "hidden_size": 1024, "intermediate_size": 3072, "num_attention_heads": 16,
    "num_key_value_heads": 8, "head_dim": 128, "vocab_size": 151936, "tie_word_embeddings": true)";

constexpr Shape kQuickShapes[] = {{"tiny, int8", "int8", kTiny}, {"tiny, bfloat16", "", kTiny}};
constexpr Shape kFullShapes[] = {{"Qwen3-0.6B, int8", "int8", kSmallQwen},
                                 {"Qwen3-0.6B, bfloat16", "", kSmallQwen},
                                 {"Qwen3.6-35B-A3B, int8", "int8", kLargeQwen}};

struct Load {
  int streams;
  int prompt_tokens;
  int output_tokens;
};

// All of their prompts fit in one step, so they start to decode together.
constexpr int kManyStreams = 16;
constexpr int kShortPrompt = 8;

// In tokens per second.
struct Speeds {
  double prefill = 0;
  double decode = 0;
};

Speeds measure(Engine& engine, Load load) {
  struct Course {
    int open_streams;
    std::optional<Clock::time_point> first_token;
    std::string error;
    std::promise<Clock::time_point> end;
  };
  const auto course = std::make_shared<Course>(Course{load.streams});
  const auto note = [course](const Update& update) {
    if (!course->first_token) course->first_token = Clock::now();
    if (!update.error.empty()) course->error = update.error;
    if (update.finish_reason && --course->open_streams == 0) course->end.set_value(Clock::now());
  };
  std::vector<Submission> submissions;
  for (int stream = 0; stream < load.streams; ++stream) {
    Request request = {
        .sampling = {.temperature = 0}, .max_tokens = load.output_tokens, .ignore_eos = true};
    for (int i = 0; i < load.prompt_tokens; ++i) {
      request.prompt.push_back(static_cast<TokenId>(random_bits(stream, i) % engine.vocab_size()));
    }
    submissions.push_back({std::move(request), note});
  }
  std::future<Clock::time_point> ended = course->end.get_future();
  const Clock::time_point start = Clock::now();
  engine.submit_all(std::move(submissions));
  const Clock::time_point end = ended.get();
  if (!course->error.empty()) throw InputError(course->error);
  const auto rate = [&](int tokens, std::chrono::duration<double> time) {
    return load.streams * tokens / time.count();
  };
  return {.prefill = rate(load.prompt_tokens, *course->first_token - start),
          .decode = rate(load.output_tokens - 1, end - *course->first_token)};
}

std::string speeds_of(const Shape& shape, EngineOptions options, Load alone) {
  const ConfigFolder folder(shape.config);
  options = folder.named_in(options);
  options.quantization = shape.quantization;
  options.max_num_seqs = kManyStreams;
  const ModelReport report = inspect_model(options);
  if (!report.fits()) {
    return fmt::format("not run: it needs {}, and {} is free", format_bytes(report.needed_bytes),
                       format_bytes(report.available_bytes));
  }
  // Dummy weights are refused then, also for a GPU.
  if (report.parameters > available_memory_bytes())
    return "not run: the host has too little memory";
  Engine engine(options);
  measure(engine, {1, alone.prompt_tokens, 4});
  const Speeds one = measure(engine, alone);
  const Speeds many = measure(engine, {kManyStreams, kShortPrompt, alone.output_tokens / 4});
  return fmt::format("{:>9.0f}{:>10.1f}{:>12.1f}", one.prefill, one.decode, many.decode);
}

}  // namespace

void report_dummy_speeds(const SelfTestCommand& command, Transcript& transcript) {
  const Load alone = command.quick ? Load{1, 64, 16} : Load{1, 512, 128};
  transcript.add(fmt::format(
      "\nTokens/s with dummy weights, for a prompt of {} and an answer of "
      "{}\n{:<25}{:>9}{:>10}{:>4} "
      "streams\n",
      alone.prompt_tokens, alone.output_tokens, "  shape", "prefill", "decode", kManyStreams));
  for (const Shape& shape : command.quick ? std::span<const Shape>(kQuickShapes) : kFullShapes) {
    transcript.add(
        fmt::format("  {:<23}{}\n", shape.name, speeds_of(shape, command.engine, alone)));
  }
}

}  // namespace octavo
