#pragma once

#include <array>
#include <map>
#include <memory>
#include <vector>

#include "engine/generation.h"
#include "engine/loaded_model.h"
#include "sched/scheduler.h"

namespace octavo {

// Joins the scheduler to the model. It belongs to one thread.
class StepRunner {
 public:
  StepRunner(LoadedModel model, CacheState cache);

  bool idle() const { return queue_.empty(); }
  EngineStats stats() const;

  void add(RequestId id, std::unique_ptr<Generation> generation);
  void cancel(RequestId id);
  // Ends every request. No step may follow.
  void abort_all(FinishReason reason, const std::string& error = {});
  void step();

 private:
  // A row of the batch whose logits a request needs.
  struct Wanted {
    Generation* generation;
    int position;
  };

  Generation& generation_of(const Sequence& sequence) const;
  void note_admissions(const StepPlan& plan);
  void fill_batch(const StepPlan& plan);
  void sample_wanted_rows();
  void sample_collected();
  void remove(SequenceId id);

  LoadedModel model_;
  Queue queue_;
  CacheState cache_;
  std::map<SequenceId, std::unique_ptr<Generation>> generations_;
  EngineStats counters_;

  std::vector<int> plan_storage_;
  Batch batch_;
  int collected_ = 0;
  std::array<int32_t, kMaxLogitRows> rows_{};
  std::array<Wanted, kMaxLogitRows> wanted_{};
  std::array<SampleRow, kMaxLogitRows> sample_rows_{};
  std::array<SampleResult, kMaxLogitRows> results_{};
};

}  // namespace octavo
