#include "quantize/own_samples.h"

#include <array>
#include <condition_variable>
#include <mutex>
#include <nlohmann/json.hpp>

#include "base/progress.h"
#include "engine/engine.h"

namespace octavo {
namespace {

constexpr int kSamplesAtOnce = 32;

// Each serves as a question and as the start of a document. Their number is odd, so that it does
// both in turn. They start with unlike tokens, since the first one sets the largest activations.
constexpr std::array kOpenings = {
    "The history of the printing press",
    "def merge_sorted(left, right):",
    "How do vaccines train the immune system?",
    "A train covers 342 km in 2.5 hours. Find its speed, step by step.",
    "Once upon a time, a lighthouse keeper",
    "# Installing and configuring a web server",
    "Quelle est l'origine des saisons ?",
    "\"I never asked for this,\" she said.",
    "SELECT customer, SUM(total) FROM orders",
    "Write a letter to a landlord about a broken heater.",
    "请介绍一下长城的历史。",
    "In 1969, the city council",
    "Prove that there are infinitely many primes.",
    "{\"name\": \"Lisbon\", \"country\":",
    "Recipe for lentil soup",
    "Why do central banks raise interest rates?",
    "1. Planning a week of walking in the mountains",
    "Explica cómo funciona la fotosíntesis.",
    "#include <vector>\n// A queue of fixed size",
    "Match report: a late goal decides the final",
    "What should I weigh before I change jobs?",
};

std::vector<TokenId> make_prompt(const ModelText& text, int index) {
  const std::string opening = kOpenings[index % kOpenings.size()];
  if (index % 2 == 1 || !text.has_chat_template()) return text.tokenizer().encode(opening);
  Json messages = Json::array();
  messages.push_back({{"role", "user"}, {"content", opening}});
  return text.tokenizer().encode(text.chat_template().render(messages),
                                 {.add_special_tokens = false});
}

// What the engine's thread fills in.
struct Sheets {
  std::mutex mutex;
  std::condition_variable changed;
  std::vector<std::vector<TokenId>> samples;
  uint64_t tokens = 0;
  int finished = 0;
  std::string error;

  void record(int index, const Update& update) {
    const std::lock_guard lock(mutex);
    if (update.token) samples[index].push_back(*update.token);
    ++tokens;
    if (update.finish_reason) ++finished;
    if (!update.error.empty()) error = update.error;
    changed.notify_one();
  }
};

}  // namespace

Windows write_own_samples(EngineOptions options, const ModelText& text, int count, int context) {
  options.quantization = "int8";
  options.max_model_len = context;
  options.max_num_seqs = kSamplesAtOnce;
  Sheets sheets;
  for (int index = 0; index < count; ++index) {
    std::vector<TokenId>& prompt = sheets.samples.emplace_back(make_prompt(text, index));
    prompt.resize(std::min<size_t>(prompt.size(), context / 2));
    sheets.tokens += prompt.size();
  }

  Engine engine(options);
  Progress progress("Writing samples", static_cast<uint64_t>(count) * context, "tokens");
  std::unique_lock lock(sheets.mutex);
  for (int next = 0; sheets.finished < count && sheets.error.empty();) {
    if (next == count || next == sheets.finished + kSamplesAtOnce) {
      sheets.changed.wait(lock);
      progress.update(sheets.tokens);
      continue;
    }
    Request request = {.prompt = sheets.samples[next],
                       .sampling = {.top_p = 0.98F, .seed = static_cast<uint64_t>(next)},
                       .ignore_eos = true};
    lock.unlock();
    engine.submit(std::move(request), [&sheets, index = next++](const Update& update) {
      sheets.record(index, update);
    });
    lock.lock();
  }
  if (!sheets.error.empty()) {
    throw_input_error("{} cannot write samples: {} Give some with --calibration FILE.",
                      options.model, sheets.error);
  }

  Windows windows = {.context = context};
  for (const std::vector<TokenId>& sample : sheets.samples) {
    OCTAVO_CHECK(std::ssize(sample) == context);
    windows.tokens.insert(windows.tokens.end(), sample.begin(), sample.end());
  }
  return windows;
}

}  // namespace octavo
