#include "model/experts.h"

namespace octavo {
namespace {

// Every rank routes every token, so each reads all of it.
LinearSpec read_router(const ModelBuilder& builder, const std::string& name) {
  const ExpertsConfig& config = builder.config.experts;
  std::vector<ModelBuilder::Projection> projections = {
      {name + ".gate", config.num_experts, {{0, config.num_experts}}}};
  if (config.shared_expert_intermediate_size > 0) {
    projections.push_back({name + ".shared_expert_gate", 1, {{0, 1}}});
  }
  LinearSpec spec = builder.read_linear(projections, builder.config.hidden_size, /*bias=*/false);
  spec.role = LinearSpec::Role::kGate;
  return spec;
}

ExpertsSpec read_spec(const ModelBuilder& builder, const std::string& name) {
  const ExpertsConfig& config = builder.config.experts;
  const IndexRange own = builder.shard.part_of(config.num_experts);
  ExpertsSpec spec = {.routed_count = config.num_experts,
                      .chosen = config.num_experts_per_tok,
                      .renormalize = config.norm_topk_prob,
                      .first_expert = own.first};
  const int width = config.moe_intermediate_size;
  for (int expert = own.first; expert < own.first + own.count; ++expert) {
    spec.routed.push_back(builder.read_mlp(name + ".experts." + std::to_string(expert), width,
                                           {0, width}, /*bias=*/false));
  }
  if (const int shared_width = config.shared_expert_intermediate_size; shared_width > 0) {
    spec.shared = builder.read_mlp(name + ".shared_expert", shared_width,
                                   builder.shard.part_of(shared_width), /*bias=*/false);
  }
  return spec;
}

class Experts : public Block {
 public:
  Experts(ModelBuilder& builder, const std::string& layer) {
    LinearSpec router = read_router(builder, layer + ".mlp");
    ExpertsSpec spec = read_spec(builder, layer + ".mlp");
    router.input_norm = spec.input_norm =
        builder.read_norm(layer + ".post_attention_layernorm", builder.config.hidden_size);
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

std::unique_ptr<Block> make_experts(ModelBuilder& builder, const std::string& layer) {
  return std::make_unique<Experts>(builder, layer);
}

}  // namespace octavo
