#include "backend/gpu/sampler.h"

#include <algorithm>
#include <limits>

#include "backend/gpu/linear.h"
#include "base/arithmetic.h"
#include "base/random.h"

namespace octavo::gpu {
namespace {

static_assert(kMaxTopLogprobs <= kTopCount && kNoTokenLeft == -1);

constexpr int kMaskWordBits = 32;

SampleTask settings_of(const SampleRow& row, int width) {
  static const SamplingParams defaults;
  const SamplingParams& params = row.given_token ? defaults : *row.params;
  // The bits that random_fraction keeps.
  const uint64_t draw = random_bits(params.seed, row.history.size()) >> 11 << 11;
  return {.given_token = row.given_token.value_or(-1),
          .top_logprobs = row.top_logprobs.value_or(-1),
          .repetition_penalty = params.repetition_penalty,
          .temperature =
              row.given_token || params.temperature < kGreedyTemperature ? 0 : params.temperature,
          .min_p = params.min_p,
          .top_k = params.top_k > 0 && params.top_k < width ? params.top_k : 0,
          .top_p = params.top_p,
          .random_high = static_cast<uint32_t>(draw >> 32),
          .random_low = static_cast<uint32_t>(draw)};
}

SampleResult result_of(const SampleOutcome& outcome) {
  if (outcome.finite == 0) return {.finite = false};
  SampleResult result = {.chosen = {outcome.token, outcome.logprob, outcome.rank},
                         .top_count = outcome.top_count};
  for (int i = 0; i < outcome.top_count; ++i) {
    result.top.at(i) = {outcome.top_tokens[i], outcome.top_logprobs[i], i + 1};
  }
  return result;
}

}  // namespace

void Sampler::sample(const DeviceActivations& logits, std::span<const SampleRow> rows,
                     std::span<SampleResult> results, const std::function<void()>& next_step) {
  upload_tasks(rows, logits.width());
  outcomes_.resize(rows.size());
  launch_kernels(logits);
  const std::span bytes = std::as_writable_bytes(std::span(outcomes_));
  if (next_step) {
    context_.queue.download_while(*outcomes_buffer_, bytes, next_step);
  } else {
    context_.queue.download(*outcomes_buffer_, bytes);
  }
  std::ranges::transform(outcomes_, results.begin(), result_of);
}

void Sampler::upload_tasks(std::span<const SampleRow> rows, int width) {
  tasks_.clear();
  places_.resize(width);
  words_.assign(rows.size() * sizeof(SampleTask) / sizeof(int32_t), 0);
  for (const SampleRow& row : rows) {
    SampleTask task = settings_of(row, width);
    task.logits_row = row.logits_row.value_or(static_cast<int>(tasks_.size()));
    task.grammar_at = add_grammar_mask(row.grammar_mask, width);
    task.allowed_at = add_allowed_mask(row.allowed, width);
    if (!row.given_token) add_adjustments(row, task);
    tasks_.push_back(task);
  }
  std::ranges::copy(std::as_bytes(std::span(tasks_)),
                    std::as_writable_bytes(std::span(words_)).begin());
  input_.set(words_);
}

int Sampler::add_grammar_mask(std::span<const uint32_t> mask, int width) {
  if (mask.empty()) return -1;
  const auto start = static_cast<int>(words_.size());
  append_words(words_, mask);
  // As in apply_mask, tokens past the mask's end are left alone.
  words_.resize(start + divide_up(width, kMaskWordBits), -1);
  return start;
}

int Sampler::add_allowed_mask(std::span<const TokenId> allowed, int width) {
  if (allowed.empty()) return -1;
  const auto start = static_cast<int>(words_.size());
  words_.resize(start + divide_up(width, kMaskWordBits));
  for (const TokenId token : allowed) {
    words_[start + token / kMaskWordBits] |= static_cast<int32_t>(1U << token % kMaskWordBits);
  }
  return start;
}

Adjustment& Sampler::adjustment_of(TokenId token) {
  if (places_[token] == 0) {
    adjustments_.push_back({.token = token});
    places_[token] = static_cast<int32_t>(adjustments_.size());
  }
  return adjustments_[places_[token] - 1];
}

// What adjust_logits would do, as one entry for each token that it would touch.
void Sampler::add_adjustments(const SampleRow& row, SampleTask& task) {
  const SamplingParams& params = *row.params;
  adjustments_.clear();
  if (params.frequency_penalty != 0 || params.presence_penalty != 0) {
    for (const TokenId token : row.history.subspan(row.prompt_tokens)) {
      ++adjustment_of(token).penalty;
    }
    for (Adjustment& counted : adjustments_) {
      counted.penalty = params.frequency_penalty * counted.penalty + params.presence_penalty;
    }
  }
  if (params.repetition_penalty != 1) {
    for (const TokenId token : row.history) adjustment_of(token).repeated = 1;
  }
  for (const auto& [token, bias] : params.logit_bias) adjustment_of(token).bias += bias;
  for (const TokenId token : row.banned) {
    adjustment_of(token).bias = -std::numeric_limits<float>::infinity();
  }

  task.adjustments_at = static_cast<int>(words_.size());
  task.adjustments = static_cast<int>(adjustments_.size());
  append_words<Adjustment>(words_, adjustments_);
  for (const Adjustment& adjustment : adjustments_) places_[adjustment.token] = 0;
}

// A kernel that no row needs is left out.
void Sampler::launch_kernels(const DeviceActivations& logits) {
  const auto any_row = [&](auto needs) { return std::ranges::any_of(tasks_, needs); };
  const auto rows = static_cast<int>(tasks_.size());
  const int max_rows = std::max(rows, logits.max_rows());
  const int width = logits.width();
  const Buffer* tasks = input_.buffer();
  const Buffer* copies = context_.second.floats(2 * max_rows, width);
  outcomes_buffer_ = outcomes_room_.at_least(sizeof(SampleOutcome) * max_rows);
  const bool scores = any_row([](const SampleTask& task) { return task.top_logprobs >= 0; });
  const auto [folded, top, grid] =
      LargestSearch(context_, scores ? 2 * rows : rows, 2 * max_rows, width);
  const bool weighs = width <= kLargeGroup * kWeighedTokens && any_row([](const SampleTask& task) {
                        return task.temperature > 0 && (task.top_k == 0 || task.top_k == kTopCount);
                      });
  const SampleArgs args = {width, rows, weighs ? divide_up(width, kWeighedTokens) : 0};

  Queue& queue = context_.queue;
  queue.launch_with_meeting(Kernel::kSamplePrepare, grid,
                            {tasks, logits.buffer(), copies, folded, top, context_.counters.get()},
                            args);
  queue.launch(Kernel::kSampleWeigh, {args.weighed_parts, rows}, {tasks, copies, top, folded},
               args);
  queue.launch(Kernel::kSampleFinish, {rows}, {tasks, copies, top, folded, outcomes_buffer_}, args);
}

}  // namespace octavo::gpu
