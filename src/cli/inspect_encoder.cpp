#include "cli/inspect_encoder.h"

#include <nlohmann/json.hpp>

#include "base/machine.h"
#include "base/printable.h"
#include "cli/terminal.h"
#include "embed/embedder_text.h"

namespace octavo {

std::string describe_encoder(const EngineOptions& options, const EmbedderPlan& plan, bool as_json) {
  if (options.load_format != LoadFormat::kDummy && std::filesystem::is_directory(options.model))
    open_bert(plan, options.load_format);
  const EmbedderText checked(options, plan);
  const EncoderPlan& encoder = plan.encoder.value();
  const BertConfig& config = encoder.config;
  const uint64_t available_bytes = available_memory_bytes();
  const bool fits = encoder.weight_bytes <= available_bytes;
  if (as_json) {
    Json json = {{"model", options.model},
                 {"parameters", config.parameters()},
                 {"task", plan.scores() ? "score" : "embed"}};
    json["config"] = {{"model_type", config.model_type},
                      {"num_hidden_layers", config.shape.layers},
                      {"hidden_size", config.shape.width},
                      {"vocab_size", config.vocab_size}};
    json["runtime"] = {{"weight_dtype", name_of(encoder.weight_dtype)},
                       {"max_model_len", plan.max_tokens},
                       {"device", "cpu"},
                       {"threads", encoder.threads}};
    json["memory"] = {{"weight_bytes", encoder.weight_bytes},
                      {"available_bytes", available_bytes},
                      {"fits", fits}};
    return dump_json(json) + '\n';
  }
  const std::pair<const char*, std::string> rows[] = {
      {"Model", options.model},
      {"Architecture", fmt::format("{}, {} layers, hidden size {}", config.model_type,
                                   config.shape.layers, config.shape.width)},
      {"Gives", plan.scores() ? "a score for two texts" : plan.pooling.describe()},
      {"Context",
       fmt::format("{} tokens, of the model's {}", plan.max_tokens, config.max_tokens())},
      {"Weights",
       fmt::format("{}, {}", name_of(encoder.weight_dtype), format_bytes(encoder.weight_bytes))},
      {"Processor", fmt::format("the CPU, with --threads {}", encoder.threads)},
      {"Runs here", fits ? "yes" : "no: try --quantization int8"}};
  std::string text;
  for (const auto& [label, value] : rows) text += labelled_line(label, 15, value);
  return text;
}

}  // namespace octavo
