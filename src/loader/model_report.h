#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "checkpoint/quantization_config.h"
#include "device/devices.h"
#include "loader/engine_options.h"
#include "model/architecture.h"
#include "text/output/template_traits.h"

namespace octavo {

// What a model is, and how it would run here under the given options. With several ranks, threads
// and memory are those of the one that needs most.
struct ModelReport {
  Architecture architecture;
  QuantizationConfig quantization;
  // Empty unless the files are those of a snapshot in the hub's cache.
  std::string commit;
  uint64_t parameters = 0;
  // Those of tables, besides the embedding, of which a token reads a few rows. They are not active.
  uint64_t table_parameters = 0;
  uint64_t active_parameters = 0;
  // Empty without a chat template.
  std::optional<TemplateTraits> chat;

  // Of the linear layers in memory: the narrowest, if they differ.
  DType weight_dtype = DType::kBFloat16;
  DType kv_cache_dtype = DType::kFloat16;
  int max_model_len = 0;
  uint64_t weight_bytes = 0;
  // Set if only this many of a layer's routed experts are in memory, and in `weight_bytes`.
  std::optional<int> resident_experts;
  // With a draft model's.
  uint64_t kv_bytes_per_token = 0;
  // The part of that which only the tokens within a window take.
  uint64_t window_bytes_per_token = 0;
  uint64_t state_bytes_per_sequence = 0;
  // The weights, working memory and the cache of one full context.
  uint64_t needed_bytes = 0;
  uint64_t available_bytes = 0;
  // That, with all experts in memory in 4 bits. Set only if they are wider, and do not all fit.
  uint64_t bytes_with_int4_experts = 0;

  // If set, the model runs there, and the sizes above are of its memory.
  std::optional<GpuReport> gpu;
  CpuShare cpu_share;
  uint64_t cpu_share_bytes = 0;
  // Such as "avx2".
  std::string instruction_set;
  int threads = 0;

  bool fits() const { return needed_bytes <= available_bytes; }
  // Such as "avx2 on 2 threads", or "cuda:0 (NVIDIA H100)".
  std::string describe_processor() const;
  std::string describe_int4_experts() const;
  // What to try if it does not fit.
  std::string advice_for_fitting(const EngineOptions& options) const;
};

// Downloads no weights. Those of a folder are checked for names, shapes and scales. Throws an
// InputError for a model that Octavo cannot load.
ModelReport inspect_model(const EngineOptions& options);

}  // namespace octavo
