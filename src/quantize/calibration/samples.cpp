#include "quantize/calibration/samples.h"

#include <algorithm>

#include "base/arithmetic.h"
#include "loader/model_text.h"
#include "quantize/calibration/calibration_file.h"
#include "quantize/calibration/own_samples.h"

namespace octavo {
namespace {

// Each is run once for every candidate, so they are few.
int held_out_count(int samples, const QuantizeOptions& options) {
  constexpr int kSamplesPerHeldOut = 64;
  // A budget rests on this figure.
  const int least_tokens = options.has_budget() ? 2048 : 512;
  return std::clamp(divide_up(least_tokens, options.sample_tokens),
                    divide_up(samples, kSamplesPerHeldOut), samples);
}

void check_amount(const Windows& all, const QuantizeOptions& options, int held_out) {
  if (all.count() >= options.samples + held_out) return;
  int most = all.count();
  while (most > 0 && most + held_out_count(most, options) > all.count()) --most;
  throw_input_error(
      "{}: too little text. It fills {} samples of {} tokens, and {} are needed: {} to calibrate "
      "and {} to hold out. Give more text{}, or a smaller --sample-tokens.",
      options.calibration.string(), all.count(), all.context, options.samples + held_out,
      options.samples, held_out, most > 0 ? fmt::format(", --samples {}", most) : "");
}

// Both kinds are spread evenly over the text, since its start may be about one thing.
Samples deal(const Windows& all, int samples, int held_out) {
  Samples dealt = {{.context = all.context}, {.context = all.context}};
  const int64_t total = samples + held_out;
  for (int64_t i = 0; i < total; ++i) {
    const bool is_held_out = (i + 1) * held_out / total > i * held_out / total;
    std::vector<TokenId>& tokens = (is_held_out ? dealt.held_out : dealt.calibration).tokens;
    const std::span<const TokenId> window = all.at(static_cast<int>(i * all.count() / total));
    tokens.insert(tokens.end(), window.begin(), window.end());
  }
  return dealt;
}

}  // namespace

void check_tokens(std::span<const TokenId> tokens, const Architecture& architecture) {
  if (tokens.empty()) {
    throw_input_error("The tokenizer or chat template of {} makes no tokens of a prompt.",
                      architecture.path.parent_path().string());
  }
  if (const TokenId largest = std::ranges::max(tokens); largest >= architecture.vocab_size) {
    throw_input_error(
        "The text has the token {}, but {} has a vocabulary of {}. Check that the tokenizer is the "
        "model's own.",
        largest, architecture.path.string(), architecture.vocab_size);
  }
}

Samples make_samples(const QuantizeJob& job) {
  const QuantizeOptions& options = job.options;
  const Architecture& architecture = job.plan.report.architecture;
  if (options.sample_tokens > architecture.max_position_embeddings) {
    throw_input_error("--sample-tokens {} is more than the {} positions that {} allows. Lower it.",
                      options.sample_tokens, architecture.max_position_embeddings,
                      architecture.path.string());
  }
  const ModelText& text = *job.text;
  std::string sha256;
  const int held_out = held_out_count(options.samples, options);
  const Windows all =
      options.calibration.empty()
          ? write_own_samples(job, text, options.samples + held_out)
          : read_calibration_file(options.calibration, text, options.sample_tokens, sha256);
  check_amount(all, options, held_out);
  check_tokens(all.tokens, architecture);
  Samples samples = deal(all, options.samples, held_out);
  samples.file_sha256 = sha256;
  return samples;
}

}  // namespace octavo
