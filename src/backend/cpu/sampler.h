#pragma once

#include "backend/cpu/context.h"

namespace octavo::cpu {

// Scores and draws tokens without sorting the vocabulary.
class Sampler {
 public:
  explicit Sampler(const Context& context) : context_(context) {}

  void reserve(int vocab_size);
  // Overwrites the logits. Threads may call it at once, each with its own number.
  SampleResult sample(std::span<float> logits, const SampleRow& row, int thread) const;

 private:
  TokenId choose(std::span<float> logits, const SampleRow& row, int thread) const;

  const Context& context_;
  // One row for each thread.
  Rows<float> raw_logits_;
  Rows<float> weights_;
  Rows<int32_t> indices_;
  Rows<int32_t> counts_;
};

}  // namespace octavo::cpu
