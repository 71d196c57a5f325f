// What Qwen's models with delta nets share.
#pragma once

#include "model/families/parts/family.h"

namespace octavo {

enum class HybridKind {
  kUsual,
  // Its attention is sparse, and a delta net's output may have a sigmoid as its gate.
  kSparse,
};

// Delta nets, and gated attention in some layers, with norms whose gains are stored less one.
Architecture read_hybrid(const Config& config, DecoderDefaults defaults,
                         HybridKind kind = HybridKind::kUsual);

// The sizes of routed experts and a shared one.
ExpertsLayout read_experts_with_shared(const Config& config, const Architecture& model,
                                       const ExpertsDefaults& defaults);

// A layer of the model's attention with an MLP, which the family may replace.
void add_draft_head(const Config& config, Architecture& model);

// For the layers in `ple_layer_ids`.
void read_ngrams(const Config& config, Architecture& model);

}  // namespace octavo
