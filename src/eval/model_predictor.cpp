#include "eval/model_predictor.h"

#include <algorithm>
#include <array>
#include <nlohmann/json.hpp>
#include <numeric>
#include <utility>

#include "base/json.h"
#include "base/log.h"

namespace octavo {
namespace {

JsonObject without_quantization(const JsonObject& hf_overrides) {
  if (!hf_overrides) return {};
  Json overrides = *hf_overrides;
  overrides.erase("quantization_config");
  return JsonObject(std::move(overrides));
}

}  // namespace

EngineOptions options_for_scoring(EngineOptions options, int context) {
  options.max_model_len = context;
  options.max_num_seqs = 1;
  options.speculation = false;
  if (std::exchange(options.speculative_config, {})) {
    log_info("--speculative-config has no effect here, since no token is generated.");
  }
  return options;
}

EngineOptions options_for_baseline(const EngineOptions& scored, std::string model, int context) {
  // A flag reaches both models unless it is named here, so that only the numerics differ.
  EngineOptions options = scored;
  if (model != scored.model) {
    // These describe one repository's files.
    options.hub.revision.clear();
    options.hf_overrides = without_quantization(scored.hf_overrides);
  }
  options.model = std::move(model);
  options.dtype = DType::kFloat32;
  options.quantization.clear();
  options.kv_cache_dtype.reset();
  options.checkpoint_numerics = false;
  // The ranks and these shares of memory are the scored model's.
  options.kv_cache_memory_bytes.reset();
  options.gpu_memory_utilization.reset();
  options.tensor_parallel_size = 1;
  options.rank_group = nullptr;
  return options_for_scoring(std::move(options), context);
}

ModelPredictor::ModelPredictor(const EngineOptions& options, const ModelPlan& plan)
    : name_(options.model),
      vocab_size_(plan.report.architecture.vocab_size),
      loaded_(load_model(options, plan)) {}

void ModelPredictor::start_window(std::span<const TokenId> tokens) {
  window_ = tokens;
  step_.clear();
  used_rows_ = 0;
}

void ModelPredictor::run_next_step() {
  const int position = step_.rows() == 0 ? 0 : step_.positions.back() + 1;
  // The last token predicts nothing.
  const int count =
      std::min(loaded_.max_step_tokens, static_cast<int>(window_.size()) - 1 - position);
  loaded_.forward_alone(window_, {position, count}, step_);
  used_rows_ = 0;
}

void ModelPredictor::next_logits(std::span<float> logits) {
  while (!logits.empty()) {
    if (used_rows_ == step_.rows()) run_next_step();
    std::array<int32_t, kMaxLogitRows> rows{};
    std::iota(rows.begin(), rows.end(), used_rows_);
    const size_t count = std::min(
        {logits.size() / vocab_size_, rows.size(), static_cast<size_t>(step_.rows() - used_rows_)});
    loaded_.model.compute_logits(*loaded_.backend, std::span(rows).first(count), loaded_.scratch);
    loaded_.backend->read(*loaded_.scratch.logits, logits.first(count * vocab_size_));
    logits = logits.subspan(count * vocab_size_);
    used_rows_ += static_cast<int>(count);
  }
}

}  // namespace octavo
