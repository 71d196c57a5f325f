#include "loader/model_report.h"

#include <filesystem>

#include "base/printable.h"
#include "loader/model_plan.h"
#include "loader/model_text.h"

namespace octavo {

std::string ModelReport::describe_processor() const {
  if (gpu && cpu_share.empty()) return fmt::format("{} ({})", gpu->id(), gpu->name);
  if (gpu) {
    return fmt::format("{} ({}), with {} on the CPU by --cpu-experts {} --cpu-layers {}", gpu->id(),
                       gpu->name, format_bytes(cpu_share_bytes), cpu_share.experts,
                       cpu_share.layers);
  }
  return fmt::format("{} on {} thread{}", instruction_set, threads, threads == 1 ? "" : "s");
}

std::string ModelReport::describe_int4_experts() const {
  return fmt::format("--quantization int4-experts, which needs {}",
                     format_bytes(bytes_with_int4_experts));
}

std::string ModelReport::advice_for_fitting(const EngineOptions& options) const {
  if (gpu && options.kv_cache_memory_bytes > needed_bytes - available_bytes) {
    return "a lower --kv-cache-memory-bytes";
  }
  const bool can_narrow = !is_integer(weight_dtype) && options.dtype != DType::kFloat32;
  return fmt::format("{}{}{}", bytes_with_int4_experts > 0 ? describe_int4_experts() + ", or " : "",
                     can_narrow ? "--quantization int8, or a lower --max-model-len"
                                : "a lower --max-model-len or --max-num-batched-tokens, or a "
                                  "smaller model",
                     gpu ? "; or --cpu-experts or --cpu-layers, more GPUs with "
                           "--tensor-parallel-size, or --device cpu"
                         : "");
}

ModelReport inspect_model(const EngineOptions& options) {
  ModelPlan plan = plan_model(options);
  if (options.load_format != LoadFormat::kDummy && std::filesystem::is_directory(options.model)) {
    open_planned_weights(plan, options.load_format);
  }
  const ModelText text(options, plan);
  if (text.has_chat_template()) plan.report.chat = text.traits();
  return plan.report;
}

}  // namespace octavo
