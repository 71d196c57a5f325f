#include "model/mlp.h"

namespace octavo {
namespace {

class Mlp : public Block {
 public:
  Mlp(ModelBuilder& builder, const std::string& layer, MlpOptions options) {
    const int hidden = builder.config.hidden_size;
    const int width = builder.config.intermediate_size;

    LinearSpec gate_up = builder.read_linear(
        {{layer + ".mlp.gate_proj", width}, {layer + ".mlp.up_proj", width}}, hidden, options.bias);
    gate_up.input_norm = builder.read_norm(layer + ".post_attention_layernorm", hidden);
    gate_up.swiglu = true;
    gate_up_ = builder.store.store_linear(gate_up);
    down_ = builder.store.store_linear(
        builder.read_linear({{layer + ".mlp.down_proj", hidden}}, width, options.bias));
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
