#pragma once

#include <set>
#include <string>

#include "checkpoint/checkpoint_writer.h"
#include "loader/model_plan.h"
#include "quantize/quantize_options.h"

namespace octavo {

// What becomes of each of the source's tensors.
struct OutputPlan {
  CheckpointFormat format;
  // The modules that --exclude names, and the rest of their groups. They keep their bytes.
  std::set<std::string> excluded;
  // Tensors outside the language model, such as a vision tower's.
  TensorMap copied;
  bool has_experts = false;
  bool has_quantized_experts = false;
  bool stacks_experts = false;
  // Some side of a matrix is no multiple of a block's.
  bool has_partial_blocks = false;
};

// The 8-bit scheme that loses least, of those that both vLLM and Transformers load.
Scheme usual_scheme(const Architecture& architecture);

// Throws an InputError if an --exclude matches nothing, or if they leave nothing.
OutputPlan plan_output(const ModelPlan& model, LoadFormat load_format,
                       const QuantizeOptions& options);

// Each name by which some engine knows the module.
void add_names_of(const std::string& module, const TensorNames& names,
                  std::vector<std::string>& to);
// Tells other engines that a linear layer is not quantized.
void list_unquantized(const std::string& module, CheckpointFormat& format);

bool loads_in_transformers(const OutputPlan& plan);
// Sentences that say where the checkpoint loads.
std::string describe_loaders(const OutputPlan& plan);

}  // namespace octavo
