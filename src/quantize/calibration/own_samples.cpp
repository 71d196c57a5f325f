#include "quantize/calibration/own_samples.h"

#include <algorithm>
#include <array>
#include <utility>

#include "backend/cpu/cpu_backend.h"
#include "base/arithmetic.h"
#include "base/log.h"
#include "base/progress.h"
#include "chat/conversation.h"
#include "model/model.h"

namespace octavo {
namespace {

constexpr Numerics kInt8 = {.mode = Numerics::Mode::kInt8Everywhere, .kv_cache = DType::kInt8};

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
  return text.tokenizer().encode(text.render_chat({.messages = {{"user", opening}}}));
}

// Unlike the other stages, this one holds every layer. On the CPU they may lie on the disk.
bool fits_on_gpu(const ModelReport& model) {
  // A byte for each weight, half as much for the cache, and room for the 16-bit tables.
  return model.gpu && 2 * model.parameters < model.available_bytes;
}

std::unique_ptr<Backend> make_whole_backend(const QuantizeJob& job) {
  const ModelReport& model = job.plan.report;
  if (fits_on_gpu(model)) return job.plan.processor.make_backend(kInt8, model.threads);
  if (model.gpu)
    log_info("The whole model does not fit on the GPU, so the CPU writes the samples.");
  return make_cpu_backend(kInt8, selected_isa(), model.threads,
                          nearest_folder_above(job.options.output));
}

class SampleWriter {
 public:
  SampleWriter(const QuantizeJob& job, int count)
      : job_(job),
        context_(job.options.sample_tokens),
        pages_per_sample_(divide_up(context_, kPageTokens)),
        backend_(make_whole_backend(job)),
        model_(job.plan.report.architecture, *job.weights, *backend_),
        scratch_(model_.make_scratch(*backend_, kMaxLogitRows)),
        at_once_(divide_up(count, divide_up(count, most_at_once()))),
        progress_("Writing samples", static_cast<uint64_t>(count) * (context_ - 1), "tokens") {
    for (int page = 0; page < at_once_ * pages_per_sample_; ++page) {
      pages_.push_back(static_cast<PageId>(page));
    }
    const auto pages = static_cast<int>(pages_.size());
    model_.allocate_caches(*backend_, pages, pages);
    backend_->allocate_state(model_.state_shape(), at_once_);
  }

  // Continues each prompt to the full length. Its index is its seed.
  void fill(std::span<std::vector<TokenId>> samples) {
    for (size_t first = 0; first < samples.size(); first += at_once_) {
      std::vector<Sheet> sheets;
      for (size_t i = first; i < std::min(samples.size(), first + at_once_); ++i) {
        sheets.push_back({samples[i], {.top_p = 0.98F, .seed = i}});
      }
      for (int position = 0; position + 1 < context_; ++position) step(sheets, position);
    }
  }

 private:
  struct Sheet {
    std::vector<TokenId>& tokens;
    SamplingParams sampling;
  };

  // The cache takes a quarter of the model's 16-bit size. Samples do not depend on their
  // neighbours.
  int most_at_once() const {
    constexpr uint64_t kLeastCacheBytes = uint64_t{256} << 20;
    const uint64_t cache_bytes = std::max(job_.plan.report.parameters / 2, kLeastCacheBytes);
    const uint64_t sample_bytes = (backend_->page_bytes(model_.kv_cache_shape()) +
                                   backend_->page_bytes(model_.window_cache_shape())) *
                                      pages_per_sample_ +
                                  backend_->slot_bytes(model_.state_shape());
    return static_cast<int>(std::clamp<uint64_t>(cache_bytes / sample_bytes, 1, kMaxLogitRows));
  }

  // Prompts are short, so they too go in a token at a time.
  void step(std::span<Sheet> sheets, int position) {
    Batch batch;
    std::vector<int32_t> rows;
    std::vector<SampleRow> draws;
    for (int i = 0; i < std::ssize(sheets); ++i) {
      const std::span<const TokenId> tokens = sheets[i].tokens;
      batch.add_part(tokens, position, 1,
                     std::span(pages_).subspan(i * pages_per_sample_, pages_per_sample_),
                     static_cast<SlotId>(i));
      // A sample keeps one kind of LongRoPE throughout.
      batch.spans.back().sequence_tokens = context_;
      if (position + 1 < std::ssize(tokens)) continue;
      rows.push_back(i);
      draws.push_back({.params = &sheets[i].sampling, .history = tokens});
    }
    model_.forward(*backend_, batch, scratch_);
    progress_.update(done_tokens_ += sheets.size());
    if (rows.empty()) return;

    std::vector<SampleResult> results(rows.size());
    model_.compute_logits(*backend_, rows, scratch_);
    backend_->sample(*scratch_.logits, draws, results);
    for (size_t i = 0; i < rows.size(); ++i) {
      if (!results[i].finite) {
        throw_input_error("{} gives logits that are not finite. The checkpoint may be damaged.",
                          job_.plan.source->name());
      }
      sheets[rows[i]].tokens.push_back(results[i].chosen.token);
    }
  }

  const QuantizeJob& job_;
  int context_;
  int pages_per_sample_;
  std::unique_ptr<Backend> backend_;
  Model model_;
  Scratch scratch_;
  int at_once_;
  std::vector<PageId> pages_;
  Progress progress_;
  uint64_t done_tokens_ = 0;
};

}  // namespace

Windows write_own_samples(const QuantizeJob& job, const ModelText& text, int count) {
  const ModelReport& model = job.plan.report;
  if (!fits_on_gpu(model) && model.parameters - model.table_parameters > available_memory_bytes()) {
    log_warning(
        "The model does not fit in memory, so it will write its samples slowly. Give some with "
        "--calibration FILE.");
  }
  Windows windows = {.context = job.options.sample_tokens};
  std::vector<std::vector<TokenId>> samples;
  for (int index = 0; index < count; ++index) {
    std::vector<TokenId>& prompt = samples.emplace_back(make_prompt(text, index));
    prompt.resize(std::min<size_t>(prompt.size(), windows.context / 2));
    check_tokens(prompt, model.architecture);
  }
  SampleWriter(job, count).fill(samples);
  for (const std::vector<TokenId>& sample : samples) {
    windows.tokens.insert(windows.tokens.end(), sample.begin(), sample.end());
  }
  return windows;
}

}  // namespace octavo
