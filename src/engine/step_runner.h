#pragma once

#include <array>
#include <chrono>
#include <map>
#include <memory>
#include <optional>
#include <vector>

#include "draft/speculator.h"
#include "engine/cache_salts.h"
#include "engine/generation.h"
#include "loader/loaded_model.h"
#include "sched/scheduler.h"

namespace octavo {

// Joins the scheduler to the model. It belongs to one thread.
class StepRunner {
 public:
  // Loads the model.
  StepRunner(const EngineOptions& options, const ModelPlan& plan, CacheState cache);

  bool idle() const { return queue_.empty(); }
  EngineStats stats() const;

  // `group` is the first of the requests that were submitted together. If this throws, the
  // generation is still the caller's.
  void add(RequestId id, RequestId group, std::unique_ptr<Generation>& generation);
  void cancel(RequestId id);
  // Ends every request. No step may follow.
  void abort_all(FinishReason reason, const std::string& error = {});
  void step();

 private:
  // A row of the batch whose logits a request needs.
  struct Wanted {
    Generation* generation;
    int row;
  };

  // A sequence whose next token has had its forward pass queued, and its row in that.
  struct RowAhead {
    SequenceId id;
    int32_t row;
  };

  StepPlan plan_next_step();
  Generation& generation_of(const Sequence& sequence) const;
  void list_jobs(const StepPlan& plan);
  void fill_batch();
  bool can_run_ahead() const;
  void run_ahead();
  void learn_costs(int logit_rows, std::chrono::duration<double> time);
  // These two return how many rows of logits they took.
  int give_vectors();
  int sample_wanted_rows();
  bool want(Generation& generation, int row, int logits_row);
  void sample_collected();
  int learned_tokens() const { return speculator_ ? speculator_->learned_tokens() : 0; }
  void learn_from(int row, const SampleResult& result);
  void learn_from_wrong_drafts(std::span<const int32_t> rows);
  bool next_draft_is_right(const Wanted& wanted) const;
  void count_drafts(const StepPlan& plan);
  void remove(SequenceId id);

  LoadedModel model_;
  StepCosts costs_;
  // On a GPU, the time of a step that samples nothing is added to the next one's.
  const bool only_sampling_waits_;
  // Of a model without a head, or 0.
  const int vector_width_;
  bool device_is_idle_ = true;
  std::optional<Speculator> speculator_;
  CacheSalts salts_;
  Queue queue_;
  CacheState cache_;
  std::map<SequenceId, std::unique_ptr<Generation>> generations_;
  EngineStats counters_;

  std::vector<int> plan_storage_;
  // One for each span of the batch.
  std::vector<DraftJob> jobs_;
  Batch batch_;
  Batch batch_ahead_;
  // They lead the queue, and make up the next step.
  std::vector<RowAhead> rows_ahead_;
  // The rows whose logits are computed together, and those of them that can be sampled now.
  int row_count_ = 0;
  std::array<int32_t, kMaxLogitRows> rows_{};
  int wanted_count_ = 0;
  std::array<Wanted, kMaxLogitRows> wanted_{};
  std::array<SampleRow, kMaxLogitRows> sample_rows_{};
  std::array<SampleResult, kMaxLogitRows> results_{};
};

}  // namespace octavo
