#include "loader/speculation_options.h"

#include <algorithm>
#include <array>
#include <nlohmann/json.hpp>

#include "base/error.h"
#include "base/log.h"
#include "base/printable.h"
#include "checkpoint/settings.h"
#include "ops/batch.h"

namespace octavo {
namespace {

constexpr const char* kFlag = "--speculative-config";
constexpr int kLongestMatch = 1024;

// They tune how vLLM runs its drafts.
constexpr std::array<std::string_view, 7> kNotedKeys = {
    "draft_tensor_parallel_size",   "max_model_len", "quantization",    "disable_by_batch_size",
    "disable_padded_drafter_batch", "enforce_eager", "disable_logprobs"};

DraftMethod read_method(const Settings& settings) {
  const std::string model = settings.text("model").value_or("");
  const bool names_ngram = model == "ngram" || model == "[ngram]";
  const std::string method = settings.text("method").value_or(names_ngram     ? "ngram"
                                                              : model.empty() ? ""
                                                                              : "draft_model");
  if (method == "draft_model") {
    if (model.empty()) settings.refuse("model", "Name the draft model's folder or hub id.");
    return DraftMethod::kDraftModel;
  }
  const bool is_head = method == "mtp" || method == "qwen3_next_mtp" || method == "qwen3_5_mtp";
  if (!is_head && method != "ngram") {
    settings.refuse("method", "It must be ngram, draft_model or mtp.");
  }
  if (!model.empty() && !names_ngram) settings.refuse("model", "Only draft_model takes a model.");
  return is_head ? DraftMethod::kDraftHead : DraftMethod::kNgram;
}

void check_keys(const Json& object, DraftMethod method) {
  for (const auto& [key, value] : object.items()) {
    if (value.is_null() || key == "method" || key == "model" || key == "num_speculative_tokens") {
      continue;
    }
    const bool for_ngram = key == "prompt_lookup_min" || key == "prompt_lookup_max";
    const bool for_model = key == "revision";
    if (!for_ngram && !for_model && std::ranges::find(kNotedKeys, key) == kNotedKeys.end()) {
      throw_input_error("{}: '{}' is not supported. Leave it out.", kFlag, escape_controls(key));
    }
    if (for_ngram ? method == DraftMethod::kNgram
                  : for_model && method == DraftMethod::kDraftModel) {
      continue;
    }
    log_info("{}: '{}' has no effect here.", kFlag, key);
  }
}

}  // namespace

std::optional<std::string> name_of(DraftMethod method) {
  if (method == DraftMethod::kNone) return std::nullopt;
  if (method == DraftMethod::kAuto) return "auto";
  if (method == DraftMethod::kNgram) return "ngram";
  return method == DraftMethod::kDraftHead ? "mtp" : "draft_model";
}

SpeculationOptions parse_speculation(const EngineOptions& engine) {
  if (engine.speculation == false) {
    if (!engine.speculative_config) return {};
    throw_input_error("--no-speculation excludes {}. Leave one of them out.", kFlag);
  }
  if (!engine.speculative_config) {
    return {.method = DraftMethod::kAuto,
            .max_drafts = kMaxDrafts,
            .max_model_drafts = 4,
            .shortest_match = 2,
            .longest_match = 16};
  }
  const Json& object = *engine.speculative_config;
  const Settings settings = Settings::of(object, kFlag);
  SpeculationOptions options = {.method = read_method(settings),
                                .model = settings.text("model").value_or(""),
                                .revision = settings.text("revision").value_or("")};
  check_keys(object, options.method);
  options.max_drafts = settings.integer("num_speculative_tokens", 1, kMaxDrafts)
                           .value_or(options.method == DraftMethod::kNgram ? 8 : 4);
  options.max_model_drafts = options.max_drafts;
  options.uses_draft_head = options.method == DraftMethod::kDraftHead;
  const std::optional<int> shortest = settings.integer("prompt_lookup_min", 1, kLongestMatch);
  options.longest_match = settings.integer("prompt_lookup_max", 1, kLongestMatch)
                              .value_or(std::max(shortest.value_or(0), 5));
  options.shortest_match = shortest.value_or(std::min(options.longest_match, 2));
  if (options.shortest_match > options.longest_match) {
    settings.refuse("prompt_lookup_min", "It must not exceed prompt_lookup_max.");
  }
  if (options.method != DraftMethod::kNgram) options.longest_match = 0;
  return options;
}

void check_draft_head(const EngineOptions& options, const Architecture& architecture) {
  if (!architecture.draft_head) {
    throw_input_error("{}: {} models have no mtp head. Use ngram or draft_model.", kFlag,
                      architecture.model_type);
  }
  if (options.tensor_parallel_size > 1) {
    throw_input_error("{}: mtp runs on one rank only. Use ngram or draft_model.", kFlag);
  }
}

void check_draft_model(const Architecture& draft, const Architecture& architecture) {
  if (draft.delta_net_layers() > 0) {
    throw_input_error("{}: {} has recurrent state, which a draft model may not. Use mtp or ngram.",
                      kFlag, draft.path.string());
  }
  if (draft.vocab_size != architecture.vocab_size) {
    throw_input_error(
        "{}: {} has a vocabulary of {} and the model one of {}. Use a draft with the same "
        "tokenizer.",
        kFlag, draft.path.string(), draft.vocab_size, architecture.vocab_size);
  }
}

}  // namespace octavo
