// What the quantizer knows of a decoder layer. A *site* is the linear layers that share one input.
#pragma once

#include <string>
#include <vector>

#include "model/architecture.h"

namespace octavo {

struct Site {
  // What makes the input, and so takes the divisors of smoothing.
  enum class Maker {
    kNorm,
    // Attention's values, whose rows the heads of a group share.
    kValues,
    kRows,
    // Nothing can take them.
    kNone,
  };

  std::vector<std::string> modules;
  // Engines fuse each run of this many modules, so those share their scales.
  size_t fused = 1;
  // Such as routers and a delta net's gates, which read the input too and are never quantized.
  std::vector<std::string> gates;
  Maker maker = Maker::kRows;
  // A tensor for a norm, and otherwise a module.
  std::string maker_name;
  // Of a module: where those rows start.
  int first_maker_row = 0;
  // Of a norm. With heads, its gains repeat along the input.
  float gain_offset = 0;
  // A routed expert's last matrix. Engines give all of a layer's one static input scale.
  bool routed = false;
};

// The site of the output, in a layer with attention.
inline constexpr size_t kAttentionOutput = 1;

struct LayerSites {
  explicit LayerSites(const LayerLayout& layer);

  bool quantizes(const std::string& module) const;

  // In the order in which the layer stores them. Experts have one site for all their first
  // matrices, and then one for each last one, with the shared expert's last.
  std::vector<Site> sites;
  // Modules with an input of their own, which are never quantized.
  std::vector<std::string> unquantized;
  // Null in a layer with a delta net.
  const AttentionLayout* attention;
  // Every module, in groups that engines want quantized or excluded whole.
  std::vector<std::vector<std::string>> groups;
};

}  // namespace octavo
