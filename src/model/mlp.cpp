#include "model/mlp.h"

namespace octavo {
namespace {

class Mlp : public Block {
 public:
  Mlp(ModelBuilder& builder, const std::string& layer, MlpOptions options) {
    const ModelConfig& config = builder.config;
    const IndexRange own = builder.shard.part_of(config.intermediate_size);
    ExpertSpec spec = builder.read_mlp(layer + ".mlp", config.intermediate_size, own, options.bias);
    spec.gate_up.input_norm =
        builder.read_norm(layer + ".post_attention_layernorm", config.hidden_size);
    gate_up_ = builder.store.store_linear(spec.gate_up);
    down_ = builder.store.store_linear(spec.down);
    builder.widths.mlp = own.count;
  }

  void forward(Backend& backend, const Batch& /*batch*/, Scratch& s) const override {
    backend.linear(*s.hidden, *gate_up_, *s.mlp, Epilogue::kStore);
    backend.linear(*s.mlp, *down_, *s.hidden, Epilogue::kAddResidual);
  }

 private:
  std::unique_ptr<LinearWeights> gate_up_;
  std::unique_ptr<LinearWeights> down_;
};

}  // namespace

std::unique_ptr<Block> make_mlp(ModelBuilder& builder, const std::string& layer,
                                MlpOptions options) {
  return std::make_unique<Mlp>(builder, layer, options);
}

}  // namespace octavo
