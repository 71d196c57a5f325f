#include "model/draft_head.h"

namespace octavo {

DraftHead::DraftHead(ModelBuilder& builder) {
  const ModelConfig& config = builder.config;
  const int size = config.hidden_size;
  // The matrix takes both inputs side by side, so its two halves add up.
  const QuantizedTensor joint = builder.reader.matrix("mtp.fc", size, 2 * size);
  const auto store_half = [&](int first_column, const std::string& norm) {
    return builder.store.store_linear({.parts = {joint.slice({0, size}, {first_column, size})},
                                       .input_norm = builder.read_norm(norm, size)});
  };
  from_embedding_ = store_half(0, "mtp.pre_fc_norm_embedding");
  from_output_ = store_half(size, "mtp.pre_fc_norm_hidden");
  find_family(config).add_layer(builder, "mtp.layers.0", {.experts = config.layers.back().experts},
                                blocks_);
  final_norm_ = builder.store.store_norm(builder.read_norm("mtp.norm", size));
  builder.widths.embedded = builder.widths.outputs = size;
}

void DraftHead::forward(Backend& backend, const Batch& batch, Scratch& s) const {
  backend.linear(*s.embedded, *from_embedding_, *s.hidden, Epilogue::kStore);
  backend.linear(*s.outputs, *from_output_, *s.hidden, Epilogue::kAddResidual);
  for (const auto& block : blocks_) block->forward(backend, batch, s);
  backend.normalize(*s.hidden, *final_norm_, *s.outputs);
}

}  // namespace octavo
