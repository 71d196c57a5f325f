#include "cli/eval.h"

#include <array>
#include <nlohmann/json.hpp>

#include "base/json.h"
#include "base/machine.h"
#include "cli/terminal.h"
#include "eval/data_file.h"
#include "eval/model_predictor.h"
#include "eval/vocabulary.h"
#include "loader/model_text.h"
#include "loader/run_on_ranks.h"

namespace octavo {
namespace {

struct Outcome {
  ModelReport model;
  std::optional<ModelReport> baseline;
  int windows = 0;
  Scores scores;
};

// Records are joined as the rows of a data set usually are for perplexity, WikiText's among them.
std::vector<TokenId> encode_records(const DataFile& file, const ModelText& model) {
  MarkedText joined;
  std::optional<EncodeOptions> encoding;
  for_each_record(file, model, [&](const Record& record) {
    if (encoding) joined.append("\n\n", Author::kTemplate);
    if (!encoding) encoding = {.add_special_tokens = !record.is_chat};
    joined.append(record.text);
  });
  return model.tokenizer().encode(joined, encoding.value_or(EncodeOptions()));
}

std::vector<TokenId> encode_file(const EvalCommand& command, const DataFile& file,
                                 const ModelText& model) {
  if (file.has_records) return encode_records(file, model);
  return model.tokenizer().encode(command.join_rows ? join_wikitext_rows(file.contents)
                                                    : file.contents);
}

// Everything that can be refused is looked at before any weight is loaded.
Outcome measure(const EvalCommand& command, const EngineOptions& options) {
  const DataFile file = read_data_file(command.text_file);
  const ModelPlan plan = plan_model(options);
  const ModelText model_text(options, plan);
  const Windows windows = cut_windows(encode_file(command, file, model_text), command.context,
                                      command.windows, command.text_file);
  Outcome outcome = {.model = plan.report, .windows = windows.count()};

  EngineOptions baseline_options = options_for_baseline(options, command.baseline, command.context);
  if (!plan.report.gpu) baseline_options.device = plan.processor.kind();
  std::optional<ModelPlan> baseline_plan;
  if (!command.baseline.empty()) {
    baseline_plan = plan_model(baseline_options, plan.report.needed_bytes);
    check_same_vocabulary(plan, model_text.tokenizer(), *baseline_plan);
    outcome.baseline = baseline_plan->report;
  }

  ModelPredictor model(options, plan);
  std::optional<ModelPredictor> baseline;
  if (baseline_plan) {
    if (!baseline_plan->report.gpu)
      baseline_plan->report.available_bytes = available_memory_bytes();
    baseline.emplace(baseline_options, *baseline_plan);
  }
  outcome.scores = score(windows, baseline ? &*baseline : nullptr,
                         std::array<Predictor*, 1>{&model}, plan.report.threads);
  return outcome;
}

// The engine's advice names its own flag for the context, which this command sets from --context.
Outcome measure_in_own_terms(const EvalCommand& command) {
  constexpr std::string_view kEngineFlag = "--max-model-len";
  if (command.engine.max_model_len.value_or(command.context) < command.context) {
    throw_input_error("--context {} is more than --max-model-len {}. Lower it.", command.context,
                      *command.engine.max_model_len);
  }
  try {
    Outcome outcome;
    run_on_ranks(options_for_scoring(command.engine, command.context),
                 [&](const EngineOptions& options) { outcome = measure(command, options); });
    return outcome;
  } catch (const InputError& error) {
    std::string message = error.what();
    if (const size_t at = message.find(kEngineFlag); at != std::string::npos) {
      message.replace(at, kEngineFlag.size(), "--context");
    }
    throw InputError(message);
  }
}

// Scripts depend on these keys: add to them, but never rename one.
Json to_json(const EvalCommand& command, const Outcome& outcome) {
  const Score& model = outcome.scores.models.front();
  Json json;
  json["model"] = command.engine.model;
  json["numerics"] = command.engine.checkpoint_numerics ? "checkpoint" : "octavo";
  json["weight_dtype"] = name_of(outcome.model.weight_dtype);
  json["kv_cache_dtype"] = name_of(outcome.model.kv_cache_dtype);
  json["text"] = command.text_file;
  json["join_rows"] = command.join_rows;
  json["context"] = command.context;
  json["windows"] = outcome.windows;
  json["tokens"] = outcome.scores.tokens;
  json["perplexity"] = model.perplexity;
  json["perplexity_stderr"] = model.perplexity_standard_error;
  if (!model.divergence || !outcome.scores.baseline) return json;
  json["baseline"] = command.baseline;
  json["baseline_perplexity"] = outcome.scores.baseline->perplexity;
  json["baseline_perplexity_stderr"] = outcome.scores.baseline->perplexity_standard_error;
  json["kl"] = model.divergence->kl;
  json["kl_stderr"] = model.divergence->kl_standard_error;
  json["kl_p99"] = model.divergence->kl_p99;
  json["top1"] = model.divergence->top1;
  return json;
}

std::string describe_numerics(const EvalCommand& command, const ModelReport& model) {
  const std::string_view cache = name_of(model.kv_cache_dtype);
  if (command.engine.checkpoint_numerics) {
    return fmt::format("checkpoint ({}), run with a KV cache in {}", model.quantization.description,
                       cache);
  }
  return fmt::format("octavo ({} weights, {} activations, {} KV cache)",
                     name_of(model.weight_dtype),
                     is_integer(model.weight_dtype) ? "int8" : "float32", cache);
}

std::string to_text(const EvalCommand& command, const Outcome& outcome) {
  const Score& model = outcome.scores.models.front();
  std::string text;
  const auto row = [&](std::string_view label, const std::string& value) {
    text += labelled_line(label, 13, value);
  };
  const auto perplexity = [](const Score& of) {
    return fmt::format("{:.4f} ± {:.4f}", of.perplexity, of.perplexity_standard_error);
  };
  row("Model", command.engine.model);
  row("Numerics", describe_numerics(command, outcome.model));
  row("Text", fmt::format("{}{}: {} x {} tokens, {} scored", command.text_file,
                          command.join_rows ? ", rows joined" : "", outcome.windows,
                          command.context, outcome.scores.tokens));
  row("Perplexity", perplexity(model));
  if (!model.divergence || !outcome.scores.baseline || !outcome.baseline) return text;

  const Divergence& divergence = *model.divergence;
  const double change = model.perplexity / outcome.scores.baseline->perplexity - 1;
  text += '\n';
  row("Baseline", fmt::format("{}, {}in float32", command.baseline,
                              outcome.baseline->quantization.weight_dtype ? "dequantized, " : ""));
  row("Perplexity", fmt::format("{}; the model's differs by {:+.2f}%",
                                perplexity(*outcome.scores.baseline), 100 * change));
  row("KL", fmt::format("{:.5f} ± {:.5f} nats; 99th percentile {:.5f}", divergence.kl,
                        divergence.kl_standard_error, divergence.kl_p99));
  row("Top-1", fmt::format("{:.2f}% agree", 100 * divergence.top1));
  return text;
}

}  // namespace

void execute(const EvalCommand& command) {
  if (command.max_kl && command.baseline.empty()) {
    throw_input_error("--max-kl needs a model to measure KL against. Give one with --baseline.");
  }
  const Outcome outcome = measure_in_own_terms(command);
  print(command.json ? dump_json(to_json(command, outcome)) + '\n' : to_text(command, outcome));

  const std::optional<Divergence>& divergence = outcome.scores.models.front().divergence;
  if (command.max_kl && divergence && divergence->kl > *command.max_kl) {
    throw_input_error("The mean KL, {:.6g}, is above --max-kl {}.", divergence->kl,
                      *command.max_kl);
  }
}

}  // namespace octavo
