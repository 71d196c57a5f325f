#include <cmath>

#include "model/blocks/blocks.h"

namespace octavo {
namespace {

// Every rank routes every token, so each reads all of it.
LinearSpec read_router(const ModelBuilder& builder, const ExpertsLayout& layout) {
  std::vector<ModelBuilder::Projection> projections = {
      {MatrixName::of_floats(layout.router), layout.count}};
  if (layout.shared) projections.push_back({MatrixName::of_floats(layout.shared_gate), 1});
  return builder.read_gates(projections, builder.model.hidden_size);
}

ExpertsSpec read_own_experts(const ModelBuilder& builder, double scale,
                             const ExpertsLayout& layout) {
  const std::vector<float> scales = layout.scales.empty()
                                        ? std::vector<float>(layout.count, 1)
                                        : builder.reader.vector(layout.scales, layout.count);
  const IndexRange own = builder.shard.part_of(layout.count);
  ExpertsSpec spec = {.routed_count = layout.count,
                      .chosen = layout.chosen,
                      .renormalize = layout.renormalize,
                      .first_expert = own.first};
  for (int index = own.first; index < own.first + own.count; ++index) {
    ExpertSpec& expert = spec.routed.emplace_back(read_mlp(
        builder, scale * scales[index], layout.expert(index), {0, layout.each.width},
        {layout.place_of(index, 0), layout.place_of(index, 1), layout.place_of(index, 2)}));
    expert.gate_up.is_routed = expert.down.is_routed = true;
  }
  if (layout.shared) {
    spec.shared =
        read_mlp(builder, scale, *layout.shared, builder.shard.part_of(layout.shared->width));
  }
  return spec;
}

void add_experts(ModelBuilder& builder, const Branch& branch, const ExpertsLayout& layout,
                 const std::optional<RmsNorm>& router_norm) {
  LinearSpec router = read_router(builder, layout);
  router.input_norm = router_norm;
  ExpertsSpec spec = read_own_experts(builder, branch.out_scale, layout);
  spec.input_norm = branch.norm;
  const ScratchId scores = builder.place("expert scores", router.outputs());
  builder.add_linear(branch.in, router, scores);
  const std::shared_ptr weights = builder.store.store_experts(spec);
  builder.calls.emplace_back([=, in = branch.in, out = branch.out, epilogue = branch.epilogue](
                                 Backend& backend, const Batch& /*batch*/, Scratch& s) {
    backend.experts(s[in], s[scores], *weights, s[out], epilogue);
  });
}

}  // namespace

void add_block(ModelBuilder& builder, const Branch& branch, const ExpertsLayout& layout) {
  add_experts(builder, branch, layout, branch.norm);
}

void add_block(ModelBuilder& builder, const Branch& branch, const MlpAndExpertsLayout& layout) {
  OCTAVO_CHECK(branch.epilogue == Epilogue::kStoreSum && branch.out_scale == 1);
  const int size = builder.model.hidden_size;
  Branch own = branch;
  own.out = builder.place("part of result", size);
  add_block(builder, own, layout.mlp);
  builder.add_map(own.out, RowMapSpec::of(builder.read_norm(layout.after_mlp, size)), branch.out);

  own.norm = builder.read_stream_norm(layout.before_experts);
  add_experts(builder, own, layout.experts,
              builder.read_stream_norm(layout.before_router, 1 / std::sqrt(size)));
  RowMapSpec add = RowMapSpec::of(builder.read_norm(layout.after_experts, size));
  add.kept = 1;
  builder.add_map(own.out, add, branch.out);
}

}  // namespace octavo
