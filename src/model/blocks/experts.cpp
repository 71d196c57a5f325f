#include "model/blocks/model_builder.h"

namespace octavo {
namespace {

// Every rank routes every token, so each reads all of it.
LinearSpec read_router(const ModelBuilder& builder, const ExpertsLayout& layout) {
  std::vector<ModelBuilder::Projection> projections = {
      {MatrixName::of_floats(layout.router), layout.count, {{0, layout.count}}}};
  if (layout.shared)
    projections.push_back({MatrixName::of_floats(layout.shared_gate), 1, {{0, 1}}});
  return builder.read_gates(projections);
}

ExpertsSpec read_own_experts(const ModelBuilder& builder, const LayerLayout& layer,
                             const ExpertsLayout& layout) {
  const IndexRange own = builder.shard.part_of(layout.count);
  ExpertsSpec spec = {.routed_count = layout.count,
                      .chosen = layout.chosen,
                      .renormalize = layout.renormalize,
                      .first_expert = own.first};
  for (int index = own.first; index < own.first + own.count; ++index) {
    const auto place = [&](const std::string& tensor_name, int part, int parts) {
      return StackPlace{tensor_name, static_cast<size_t>(index), part, parts,
                        layout.always_stacked};
    };
    spec.routed.push_back(
        builder.read_mlp(layer, layout.expert(index), {0, layout.each.width},
                         {place(layout.stacked_gate_up, 0, 2), place(layout.stacked_gate_up, 1, 2),
                          place(layout.stacked_down, 0, 1)}));
  }
  if (layout.shared) {
    spec.shared =
        builder.read_mlp(layer, *layout.shared, builder.shard.part_of(layout.shared->width));
  }
  return spec;
}

class Experts : public Block {
 public:
  Experts(ModelBuilder& builder, const LayerLayout& layer, const ExpertsLayout& layout) {
    LinearSpec router = read_router(builder, layout);
    ExpertsSpec spec = read_own_experts(builder, layer, layout);
    router.input_norm = spec.input_norm = builder.read_stream_norm(layer.feed_forward_norm);
    router_ = builder.store.store_linear(router);
    experts_ = builder.store.store_experts(spec);
    builder.widths.expert_scores = router.outputs();
  }

  void forward(Backend& backend, const Batch& /*batch*/, Scratch& s) const override {
    backend.linear(*s.hidden, *router_, *s.expert_scores, Epilogue::kStore);
    backend.experts(*s.hidden, *s.expert_scores, *experts_, *s.hidden, Epilogue::kAddResidual);
  }

 private:
  std::unique_ptr<LinearWeights> router_;
  std::unique_ptr<ExpertsWeights> experts_;
};

}  // namespace

std::unique_ptr<Block> make_block(ModelBuilder& builder, const LayerLayout& layer,
                                  const ExpertsLayout& experts) {
  return std::make_unique<Experts>(builder, layer, experts);
}

}  // namespace octavo
