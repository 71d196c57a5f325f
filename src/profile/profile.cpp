#include "profile/profile.h"

#include <algorithm>
#include <array>
#include <memory>
#include <utility>

#include "base/random.h"
#include "loader/loaded_model.h"
#include "profile/timed_backend.h"

namespace octavo {
namespace {

// One sequence, in the steps that the scheduler would give it alone.
class LoneRequest {
 public:
  LoneRequest(LoadedModel& loaded, int vocab_size, int prompt_tokens)
      : loaded_(loaded), prompt_tokens_(prompt_tokens) {
    for (int i = 0; i < prompt_tokens; ++i) {
      tokens_.push_back(static_cast<TokenId>(random_bits(0, i) % vocab_size));
    }
  }

  void add_token() {
    const int known = static_cast<int>(tokens_.size());
    for (; computed_ < known; computed_ += batch_.rows()) {
      const int count = std::min(loaded_.max_step_tokens, known - computed_);
      loaded_.forward_alone(tokens_, {computed_, count}, batch_);
    }
    loaded_.model.compute_logits(*loaded_.backend, std::array{batch_.rows() - 1}, loaded_.scratch);

    const SamplingParams greedy{.temperature = 0};
    const SampleRow row{.params = &greedy, .history = tokens_, .prompt_tokens = prompt_tokens_};
    SampleResult result;
    loaded_.backend->sample(*loaded_.scratch.logits, {&row, 1}, {&result, 1});
    tokens_.push_back(result.chosen.token);
  }

 private:
  LoadedModel& loaded_;
  int prompt_tokens_;
  int computed_ = 0;
  std::vector<TokenId> tokens_;
  Batch batch_;
};

}  // namespace

std::vector<OperationTime> profile_model(const EngineOptions& options, const ModelPlan& plan,
                                         int prompt_tokens, int output_tokens) {
  LoadedModel loaded = load_model(options, plan);
  loaded.backend =
      std::make_unique<TimedBackend>(std::move(loaded.backend), plan.report.gpu.has_value());
  auto& timed = static_cast<TimedBackend&>(*loaded.backend);
  loaded.scratch = loaded.model.make_scratch(timed, loaded.max_step_tokens);
  const int vocab_size = plan.report.architecture.vocab_size;
  // The warm-up, which also makes the prompt's pages resident.
  LoneRequest(loaded, vocab_size, prompt_tokens).add_token();
  timed.clear_totals();

  LoneRequest request(loaded, vocab_size, prompt_tokens);
  request.add_token();
  const std::vector<TimedBackend::Total> prefill = timed.totals();
  for (int i = 1; i < output_tokens; ++i) request.add_token();

  std::vector<OperationTime> times;
  for (const auto& [name, seconds] : timed.totals()) {
    const double prefill_s = times.size() < prefill.size() ? prefill[times.size()].seconds : 0;
    times.push_back({name, prefill_s, (seconds - prefill_s) / (output_tokens - 1)});
  }
  return times;
}

}  // namespace octavo
