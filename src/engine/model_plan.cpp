#include "engine/model_plan.h"

#include <algorithm>
#include <limits>

#include "backend/cpu/cpu_backend.h"
#include "backend/ref/ref_backend.h"
#include "base/arithmetic.h"
#include "base/log.h"
#include "base/printable.h"
#include "engine/dry_run.h"
#include "model/model.h"

namespace octavo {
namespace {

// The tokenizer, the program and the back end's working memory.
constexpr uint64_t kOverheadBytes = uint64_t{100} << 20;

void check_quantization_flag(const std::string& flag, const ModelReport& model) {
  const std::string_view stored = name_of(model.quantization.dialect);
  if (flag.empty() || flag == "int8" || flag == stored) return;
  if (model.quantization.dialect == Dialect::kNone) {
    throw_input_error(
        "--quantization {} does not match {}, which is not quantized. Use --quantization int8 to "
        "quantize it while it loads.",
        flag, model.config.path.string());
  }
  throw_input_error("--quantization {} does not match {}, which says '{}'. Leave the flag out.",
                    flag, model.config.path.string(), stored);
}

Numerics checkpoint_numerics(const EngineOptions& options, const ModelReport& model) {
  if (options.quantization == "int8" ||
      options.dtype.value_or(DType::kFloat32) != DType::kFloat32) {
    throw_input_error(
        "--numerics checkpoint simulates the checkpoint's own arithmetic in FP32, so it excludes "
        "--quantization int8 and a 16-bit --dtype.");
  }
  check_simulation(model.quantization, model.config.path.string());
  const DType stated_cache = model.quantization.fp8_kv_cache ? DType::kFloat8 : DType::kFloat32;
  return {.mode = Numerics::Mode::kCheckpoint,
          .kv_cache = options.kv_cache_dtype.value_or(stated_cache)};
}

Numerics choose_numerics(const EngineOptions& options, const ModelReport& model) {
  check_quantization_flag(options.quantization, model);
  if (options.checkpoint_numerics) return checkpoint_numerics(options, model);
  const bool float32 = options.dtype == DType::kFloat32;
  Numerics numerics;
  if (options.quantization == "int8") {
    if (float32) {
      throw_input_error("--dtype float32 computes in FP32, so it excludes --quantization int8.");
    }
    numerics.mode = Numerics::Mode::kInt8Everywhere;
  } else if (model.quantization.dialect != Dialect::kNone && !float32) {
    numerics.mode = Numerics::Mode::kInt8WhereStored;
  }

  if (options.dtype && !float32) {
    numerics.narrow_float32_to = options.dtype;
    if (model.config.dtype != DType::kFloat32 && model.config.dtype != options.dtype) {
      log_info("--dtype {}: weights stored as {} stay so, and floats are added up in FP32.",
               name_of(*options.dtype), name_of(model.config.dtype));
    }
  }
  const DType float_cache = float32 ? DType::kFloat32 : DType::kFloat16;
  numerics.kv_cache = options.kv_cache_dtype.value_or(
      numerics.mode == Numerics::Mode::kFloat ? float_cache : DType::kInt8);
  return numerics;
}

int choose_context(const EngineOptions& options, const ModelConfig& config, uint64_t cache_tokens) {
  const int supported = config.max_position_embeddings;
  if (options.max_model_len > supported) {
    throw_input_error("--max-model-len {} is more than the {} positions that {} allows. Lower it.",
                      *options.max_model_len, supported, config.path.string());
  }
  if (options.max_model_len) return *options.max_model_len;
  if (cache_tokens >= static_cast<uint64_t>(supported) || cache_tokens == 0) return supported;
  log_warning("The context is cut from {} to {} tokens, which is what the KV cache holds.",
              supported, cache_tokens);
  return static_cast<int>(cache_tokens);
}

uint64_t cache_budget_bytes(const EngineOptions& options, uint64_t available_bytes,
                            uint64_t other_bytes) {
  if (options.kv_cache_memory_bytes) return *options.kv_cache_memory_bytes;
  // Half is left to the rest of the machine.
  if (!options.gpu_memory_utilization) {
    return (available_bytes - std::min(available_bytes, other_bytes)) / 2;
  }
  const auto share_bytes =
      static_cast<uint64_t>(*options.gpu_memory_utilization * static_cast<double>(available_bytes));
  return share_bytes - std::min(share_bytes, other_bytes);
}

void plan_cache(const EngineOptions& options, uint64_t page_bytes, uint64_t other_bytes,
                ModelPlan& plan) {
  ModelReport& report = plan.report;
  const uint64_t budget_pages =
      cache_budget_bytes(options, report.available_bytes, other_bytes) / page_bytes;

  report.max_model_len = choose_context(options, report.config, budget_pages * kPageTokens);
  const uint64_t context_pages = divide_up(report.max_model_len, kPageTokens);
  if (options.kv_cache_memory_bytes && budget_pages < context_pages) {
    throw_input_error(
        "--kv-cache-memory-bytes is {}, but a context of {} tokens needs {}. Raise it, or lower "
        "--max-model-len.",
        *options.kv_cache_memory_bytes, report.max_model_len, context_pages * page_bytes);
  }
  if (options.gpu_memory_utilization && budget_pages < context_pages) {
    throw_input_error(
        "--gpu-memory-utilization is {} of {}, but the model and a context of {} tokens need {}. "
        "Raise it, or lower --max-model-len.",
        *options.gpu_memory_utilization, format_bytes(report.available_bytes), report.max_model_len,
        format_bytes(other_bytes + context_pages * page_bytes));
  }
  const uint64_t useful_pages = context_pages * options.max_num_seqs;
  plan.cache_pages = static_cast<int>(std::min<uint64_t>(
      std::clamp(budget_pages, context_pages, useful_pages), std::numeric_limits<int>::max()));
  report.kv_bytes_per_token = page_bytes / kPageTokens;
  report.needed_bytes = other_bytes + context_pages * page_bytes;
}

}  // namespace

ModelPlan plan_model(const EngineOptions& options) {
  OCTAVO_CHECK(options.max_num_seqs > 0 && options.max_num_batched_tokens > 0);
  ModelPlan plan;
  ModelReport& report = plan.report;
  report.instruction_set = name_of(selected_isa());
  report.threads = options.threads.value_or(usable_cores());
  report.available_bytes = available_memory_bytes();
  plan.source = open_model_source(options.model, options.hub);
  plan.source->override_config(options.hf_overrides);
  report.config = read_model_config(*plan.source, known_model_types());
  report.quantization = read_quantization_config(*plan.source);
  plan.numerics = choose_numerics(options, report);
  plan.max_step_tokens = options.max_num_batched_tokens;

  ShapeReader shapes(report.config, report.quantization);
  SizeCounter sizes(plan.numerics);
  const Model model(report.config, shapes, sizes);
  report.parameters = shapes.parameters();
  report.weight_dtype = sizes.layer_dtype();
  report.weight_bytes = sizes.size_bytes();
  report.kv_cache_dtype = plan.numerics.kv_cache;

  plan_cache(
      options, make_backend(options.device, plan.numerics, 1)->page_bytes(model.kv_cache_shape()),
      report.weight_bytes + model.scratch_bytes(plan.max_step_tokens) + kOverheadBytes, plan);
  return plan;
}

std::unique_ptr<WeightReader> open_checked_weights(const ModelPlan& plan) {
  auto weights = open_weights(*plan.source, plan.report.quantization);
  SizeCounter nowhere(plan.numerics);
  const Model checked(plan.report.config, *weights, nowhere);
  return weights;
}

std::unique_ptr<Backend> make_backend(Device device, const Numerics& numerics, int threads) {
  if (device == Device::kReference) return make_ref_backend(numerics);
  return make_cpu_backend(numerics, selected_isa(), threads);
}

}  // namespace octavo
