#include "ranks/rank_backend.h"

#include <algorithm>
#include <utility>
#include <vector>

#include "backend/gpu/cuda/cuda_device.h"
#include "backend/gpu/gpu_backend.h"
#include "base/memory_block.h"
#include "model/model.h"
#include "ops/forwarding_backend.h"

namespace octavo {
namespace {

uint64_t logit_bytes(const Architecture& architecture) {
  return sizeof(float) * kMaxLogitRows * architecture.vocab_size;
}

uint64_t staging_bytes(const Architecture& architecture, int max_tokens) {
  return std::max<uint64_t>(sizeof(float) * max_tokens * architecture.hidden_size,
                            logit_bytes(architecture));
}

class RankBackend final : public ForwardingBackend {
 public:
  RankBackend(std::unique_ptr<Backend> backend, RankGroup& group, const Architecture& architecture,
              int max_tokens)
      : ForwardingBackend(std::move(backend)),
        group_(group),
        collective_(group.collective()),
        shard_(group.shard()),
        hidden_size_(architecture.hidden_size),
        staging_(staging_bytes(architecture, max_tokens)),
        whole_logits_(logit_bytes(architecture)),
        own_logits_(inner().make_activations(kMaxLogitRows,
                                             shard_.part_of(architecture.vocab_size).count)) {
    for (int rank = 0; rank < shard_.count; ++rank) {
      logit_starts_.push_back(Shard{rank, shard_.count}.part_of(architecture.vocab_size).first);
    }
    logit_starts_.push_back(architecture.vocab_size);
  }

  std::unique_ptr<LinearWeights> store_linear(const LinearSpec& spec) override {
    auto weights = inner().store_linear(spec);
    if (spec.role == LinearSpec::Role::kHead) head_ = weights.get();
    return weights;
  }

  void begin_step(const Batch& batch) override {
    if (leads()) group_.give_order(RankOrder::Kind::kForward, batch);
    rows_ = batch.rows();
    inner().begin_step(batch);
  }

  void gather_rows(const Activations& in, std::span<const int32_t> rows,
                   Activations& out) override {
    if (leads()) group_.give_order(RankOrder::Kind::kLogits, rows);
    logit_rows_ = rows.size();
    inner().gather_rows(in, rows, out);
  }

  void linear(const Activations& in, const LinearWeights& weights, Activations& out,
              Epilogue epilogue) override {
    if (&weights == head_) {
      inner().linear(in, weights, *own_logits_, epilogue);
      return gather_logits(out);
    }
    inner().linear(in, weights, out, own_epilogue(epilogue));
    if (epilogue != Epilogue::kStore) sum_across_ranks(out);
  }

  void experts(const Activations& in, const Activations& scores, const ExpertsWeights& layer,
               Activations& out, Epilogue epilogue) override {
    inner().experts(in, scores, layer, out, own_epilogue(epilogue));
    if (epilogue != Epilogue::kStore) sum_across_ranks(out);
  }

 private:
  bool leads() const { return shard_.rank == 0; }
  // The residual is counted once.
  Epilogue own_epilogue(Epilogue epilogue) const { return leads() ? epilogue : Epilogue::kStore; }

  void sum_across_ranks(Activations& hidden) {
    if (collective_) {
      auto& backend = static_cast<GpuBackend&>(inner());
      return collective_->sum_in_rank_order(backend.hand_over(hidden, static_cast<int>(rows_)),
                                            rows_ * hidden_size_);
    }
    const std::span values(staging_.as<float>(), rows_ * hidden_size_);
    inner().read(hidden, values);
    group_.ranks().sum_in_rank_order(values);
    inner().write(values, hidden);
  }

  void gather_logits(Activations& out) {
    const size_t vocab_size = logit_starts_.back();
    const size_t own_start = logit_starts_[shard_.rank];
    const size_t own_size = logit_starts_[shard_.rank + 1] - own_start;
    const std::span own(staging_.as<float>(), logit_rows_ * own_size);
    const std::span whole(whole_logits_.as<float>(), logit_rows_ * vocab_size);
    inner().read(*own_logits_, own);
    for (size_t row = 0; row < logit_rows_; ++row) {
      const std::span<float> whole_row = whole.subspan(row * vocab_size, vocab_size);
      std::ranges::copy(own.subspan(row * own_size, own_size), &whole_row[own_start]);
      group_.ranks().gather(whole_row, logit_starts_);
    }
    if (leads()) inner().write(whole, out);
  }

  RankGroup& group_;
  // If set, sums stay on the GPUs.
  std::shared_ptr<gpu::Collective> collective_;
  Shard shard_;
  size_t hidden_size_;
  // Where each rank's part of the vocabulary starts, and where the last one ends.
  std::vector<size_t> logit_starts_;
  MemoryBlock staging_;
  MemoryBlock whole_logits_;
  std::unique_ptr<Activations> own_logits_;
  const LinearWeights* head_ = nullptr;
  size_t rows_ = 0;
  size_t logit_rows_ = 0;
};

}  // namespace

std::unique_ptr<Backend> make_rank_backend(std::unique_ptr<Backend> inner, RankGroup& group,
                                           const Architecture& architecture, int max_tokens) {
  return std::make_unique<RankBackend>(std::move(inner), group, architecture, max_tokens);
}

uint64_t rank_backend_bytes(const Architecture& architecture, int max_tokens) {
  return staging_bytes(architecture, max_tokens) + 2 * logit_bytes(architecture);
}

}  // namespace octavo
