#pragma once

#include <span>
#include <vector>

#include "backend/gpu/context.h"

namespace octavo::gpu {

// Sends down each row's settings, masks and the few tokens that it adjusts, and gets tokens back.
class Sampler {
 public:
  explicit Sampler(Context& context)
      : context_(context), input_(context.queue), outcomes_room_(context.queue) {}

  void sample(const DeviceActivations& logits, std::span<const SampleRow> rows,
              std::span<SampleResult> results, const std::function<void()>& next_step = {});
  // The last ones, on the device. Null before the first.
  const Buffer* outcomes() const { return outcomes_buffer_; }

 private:
  void upload_tasks(std::span<const SampleRow> rows, int width);
  // Both return the word at which the mask starts, or -1.
  int add_grammar_mask(std::span<const uint32_t> mask, int width);
  int add_allowed_mask(std::span<const TokenId> allowed, int width);
  void add_adjustments(const SampleRow& row, SampleTask& task);
  Adjustment& adjustment_of(TokenId token);
  void launch_kernels(const DeviceActivations& logits);

  Context& context_;
  StepInput input_;
  Scratch outcomes_room_;
  const Buffer* outcomes_buffer_ = nullptr;
  std::vector<SampleTask> tasks_;
  std::vector<int32_t> words_;
  std::vector<Adjustment> adjustments_;
  // For each token, its place in `adjustments_` plus 1, or 0.
  std::vector<int32_t> places_;
  std::vector<SampleOutcome> outcomes_;
};

}  // namespace octavo::gpu
