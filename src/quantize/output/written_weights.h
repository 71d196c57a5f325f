// The weights that the search for steps has written, some of which may yet go back to 16 bits.
#pragma once

#include <filesystem>
#include <map>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "quantize/calibration/stream_runner.h"
#include "quantize/output/saved_work.h"
#include "quantize/quantize_job.h"
#include "quantize/rounding/layer_quantizer.h"

namespace octavo {

struct WrittenWeights {
  std::filesystem::path folder;
  // One for each layer.
  std::vector<LayerPlan> plans;
};

// Of the calibration text, for the job's scheme.
ObservedShares shares_for(const QuantizeJob& job);

// Makes the folder, and writes the embedding and the head.
std::unique_ptr<CheckpointWriter> start_weights(const QuantizeJob& job,
                                                const std::filesystem::path& folder);
// Adds the tensors that are outside the language model.
void copy_other_tensors(const QuantizeJob& job, const StreamRunner& runner,
                        CheckpointWriter& writer);
// For a folder that has no config yet.
std::unique_ptr<WeightReader> open_written_weights(const QuantizeJob& job,
                                                   const std::filesystem::path& folder);

// Linear layers that engines want in 8 bits or in 16 as a whole.
struct ModuleGroup {
  int layer = 0;
  std::vector<std::string> modules;
  // What 16 bits add to the checkpoint.
  uint64_t added_bytes = 0;
};

// One decoder layer, with any of its groups in 16 bits.
class MixedLayer {
 public:
  MixedLayer(const QuantizeJob& job, WeightReader& written, int layer, const LayerPlan& plan);

  // Those that were written in 8 bits.
  std::vector<ModuleGroup> groups() const;
  // Groups of other layers are passed over. Smoothing stays folded in, since the neighbours that
  // are still in 8 bits rely on it.
  TensorSet with_16_bits(std::span<const ModuleGroup> groups);

 private:
  const Architecture& architecture_;
  int layer_;
  TensorSet written_;
  std::map<std::string, FoldedMatrix> folded_;
  // Made when first asked for.
  std::map<std::string, QuantizedTensor> unrounded_;
};

// Writes them again to `folder`, with these groups in 16 bits.
void rewrite_weights(const QuantizeJob& job, const StreamRunner& runner,
                     const WrittenWeights& weights, std::span<const ModuleGroup> groups,
                     const std::filesystem::path& folder);

}  // namespace octavo
