// A model split between two back ends. With the CPU's on both sides, no bit may change.
#include <gtest/gtest.h>

#include "device/split_backend.h"
#include "engine/tiny_model.h"
#include "loader/model_plan.h"
#include "model/model.h"

namespace octavo {
namespace {

std::vector<float> logits_after_steps(const ModelPlan& plan,
                                      const std::unique_ptr<Backend>& backend) {
  const Model model(plan.report.architecture, *open_planned_weights(plan, LoadFormat::kDummy),
                    *backend);
  const std::vector<PageId> pages = {PageId{2}, PageId{0}, PageId{1}};
  model.allocate_caches(*backend, 3, 3);
  backend->allocate_state(model.state_shape(), 1);
  Scratch scratch = model.make_scratch(*backend, 64);
  const std::vector<TokenId> tokens = random_request(1, 70, 1).prompt;
  for (int done = 0; const int count : {60, 9, 1}) {
    Batch batch;
    batch.add_part(tokens, done, count, pages, SlotId{});
    model.forward(*backend, batch, scratch);
    done += count;
  }
  model.compute_logits(*backend, std::array{0}, scratch);
  std::vector<float> logits(kTinyVocab);
  backend->read(*scratch.logits, logits);
  return logits;
}

TEST(SplitModel, GivesTheBitsOfTheWholeWhereverItIsCut) {
  for (const std::string_view family : {kTinyDense, kTinyHybrid, kTinyWindows, kTinySparse}) {
    const TinyModel tiny(family);
    const ModelPlan plan = plan_model(tiny.options());
    const auto cpu = [&] { return Processor().make_backend(plan.numerics, 1); };
    const std::vector<float> whole = logits_after_steps(plan, cpu());
    for (int count = 1; count <= plan.report.architecture.layer_count(); ++count) {
      for (const CpuShare share : {CpuShare{count, 0}, CpuShare{0, count}, CpuShare{1, count}}) {
        EXPECT_EQ(logits_after_steps(plan, make_split_backend(cpu(), cpu(), share)), whole)
            << family << share.layers << ' ' << share.experts;
      }
    }
  }
}

}  // namespace
}  // namespace octavo
