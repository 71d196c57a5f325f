// The parts of a model. Each `add_` function reads its tensors and appends its calls.
#pragma once

#include <array>

#include "model/blocks/model_builder.h"

namespace octavo {

// What a block reads, and where its result goes.
struct Branch {
  ScratchId in;
  std::optional<RmsNorm> norm;
  ScratchId out;
  Epilogue epilogue;
  double out_scale = 1;
};

// A block's last layer, which gives a partial sum from this rank's part of its inputs.
LinearSpec read_output(const ModelBuilder& builder, double scale, MatrixName name, int inputs,
                       IndexRange own_inputs, bool bias);
// Without a norm. `places` are those of its gate, up and down in stacks of experts.
ExpertSpec read_mlp(const ModelBuilder& builder, double scale, const MlpLayout& mlp, IndexRange own,
                    const std::array<std::optional<StackPlace>, 3>& places = {});

void add_block(ModelBuilder& builder, const Branch& branch, const AttentionLayout& layout);
void add_block(ModelBuilder& builder, const Branch& branch, const DeltaNetLayout& layout);
void add_block(ModelBuilder& builder, const Branch& branch, const MlpLayout& layout);
void add_block(ModelBuilder& builder, const Branch& branch, const ExpertsLayout& layout);
void add_block(ModelBuilder& builder, const Branch& branch, const MlpAndExpertsLayout& layout);

void add_layer(ModelBuilder& builder, const LayerLayout& layer);
// Returns the place of the streams' gated mean.
ScratchId add_stream_mean(ModelBuilder& builder, const StreamGatesLayout& layout,
                          ScratchId streams);

// For the layers of the builder's part, from the tokens' embeddings.
void add_layer_inputs(ModelBuilder& builder, const LayerInputsLayout& layout, ScratchId embedded);
void add_own_input(ModelBuilder& builder, const OwnInputLayout& layout);
void add_ngrams(ModelBuilder& builder, const NgramsLayout& layout);

// From the next tokens' embeddings and `outputs` to `outputs`. It overwrites the residual stream.
void add_draft_head(ModelBuilder& builder, const DraftHeadLayout& layout, ScratchId embedded,
                    ScratchId outputs);

}  // namespace octavo
