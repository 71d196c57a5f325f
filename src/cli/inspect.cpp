#include <algorithm>
#include <nlohmann/json.hpp>

#include "base/json.h"
#include "base/log.h"
#include "base/printable.h"
#include "cli/commands.h"
#include "cli/inspect_encoder.h"
#include "cli/terminal.h"
#include "loader/model_report.h"
#include "loader/run_on_ranks.h"

namespace octavo {
namespace {

Json to_json(const GpuReport& gpu) {
  return {{"device", gpu.id()},
          {"name", gpu.name},
          {"driver", gpu.driver},
          {"is_gpu", gpu.is_real},
          {"total_bytes", gpu.total_bytes}};
}

// Scripts depend on these keys: add to them, but never rename one.
Json to_json(const EngineOptions& options, const ModelReport& report) {
  const Architecture& architecture = report.architecture;
  const QuantizationConfig& quantization = report.quantization;
  Json json;
  json["model"] = options.model;
  json["task"] = options.pooling == true ? "embed" : "generate";
  json["parameters"] = report.parameters;
  json["active_parameters"] = report.active_parameters;
  json["has_chat_template"] = report.chat.has_value();
  const TemplateTraits chat = report.chat.value_or(TemplateTraits());
  json["tool_call_parser"] = chat.format.tools ? Json(name_of(*chat.format.tools)) : Json();
  json["tools_in_template"] = report.chat && chat.shows_tools;
  json["reasoning"] = chat.format.reasoning.has_value();
  json["config"] = {{"model_type", architecture.model_type},
                    {"dtype", name_of(architecture.dtype)},
                    {"num_hidden_layers", architecture.layer_count()},
                    {"hidden_size", architecture.hidden_size},
                    {"intermediate_size", architecture.intermediate_size},
                    {"num_attention_heads", architecture.attention().heads},
                    {"num_key_value_heads", architecture.attention().kv_heads},
                    {"head_dim", architecture.attention().head_dim},
                    {"vocab_size", architecture.vocab_size},
                    {"max_position_embeddings", architecture.max_position_embeddings},
                    {"tie_word_embeddings", architecture.tie_word_embeddings}};
  if (architecture.experts().count > 0) {
    json["config"]["num_experts"] = architecture.experts().count;
    json["config"]["num_experts_per_tok"] = architecture.experts().chosen;
  }
  if (architecture.window() > 0) json["config"]["sliding_window"] = architecture.window();
  json["linear_attention_layers"] = architecture.delta_net_layers();
  json["quantization"] = nullptr;
  if (quantization.weight_dtype) {
    json["quantization"] = {{"quant_method", name_of(quantization.dialect)},
                            {"weight_dtype", name_of(*quantization.weight_dtype)},
                            {"description", quantization.description}};
  }
  json["runtime"] = {{"weight_dtype", name_of(report.weight_dtype)},
                     {"kv_cache_dtype", name_of(report.kv_cache_dtype)},
                     {"max_model_len", report.max_model_len},
                     {"device", report.gpu ? report.gpu->id() : "cpu"},
                     {"cpu_layers", report.cpu_share.layers},
                     {"cpu_experts", report.cpu_share.experts},
                     {"instruction_set", report.instruction_set},
                     {"threads", report.threads},
                     {"tensor_parallel_size", options.tensor_parallel_size}};
  json["memory"] = {
      {"weight_bytes", report.weight_bytes},
      {"kv_bytes_per_token", report.kv_bytes_per_token},
      {"window_bytes_per_token", report.window_bytes_per_token},
      {"state_bytes_per_sequence", report.state_bytes_per_sequence},
      {"bytes_with_int4_experts", report.bytes_with_int4_experts},
      {"resident_experts", report.resident_experts.value_or(architecture.experts().count)},
      {"needed_bytes", report.needed_bytes},
      {"available_bytes", report.available_bytes},
      {"fits", report.fits()}};
  json["devices"] = Json::array();
  for (const GpuReport& gpu : list_gpus()) json["devices"].push_back(to_json(gpu));
  return json;
}

std::string format_parameters(uint64_t count) {
  const auto number = static_cast<double>(count);
  if (number >= 1e9) return fmt::format("{:.2f} billion", number / 1e9);
  return number >= 1e6 ? fmt::format("{:.1f} million", number / 1e6) : std::to_string(count);
}

std::string describe_checkpoint(const ModelReport& report) {
  const QuantizationConfig& quantization = report.quantization;
  if (!quantization.weight_dtype) return std::string(name_of(report.architecture.dtype));
  return fmt::format("{}: {}", name_of(quantization.dialect), quantization.description);
}

std::string describe_experts(const ModelReport& report) {
  const ExpertsLayout& experts = report.architecture.experts();
  std::string text =
      fmt::format("{} of {}, of size {}, for each token{}, so {} parameters", experts.chosen,
                  experts.count, experts.each.width, experts.shared ? " and a shared one" : "",
                  format_parameters(report.active_parameters));
  if (report.resident_experts) {
    text +=
        fmt::format("; {} a layer in memory, the others read from disk", *report.resident_experts);
    if (report.bytes_with_int4_experts > 0) text += "; all with " + report.describe_int4_experts();
  }
  return text;
}

std::string describe_tool_use(const TemplateTraits& chat) {
  if (!chat.shows_tools) return "described by Octavo; calls are held to their schemas";
  if (!chat.format.tools) return "in the template, but its calls need --tool-call-parser";
  return fmt::format("in the template; calls are parsed as {}", name_of(*chat.format.tools));
}

std::string describe_reasoning(const TemplateTraits& chat) {
  if (!chat.format.reasoning) return "none";
  return fmt::format("in {} tags, {}", tags_of(*chat.format.reasoning).opening_token(),
                     chat.reasons_by_default ? "unless enable_thinking is false"
                                             : "if the prompt or the model opens them");
}

std::string to_text(const EngineOptions& options, const ModelReport& report) {
  const Architecture& architecture = report.architecture;
  std::string text;
  const auto row = [&](std::string_view label, const std::string& value) {
    text += labelled_line(label, 15, value);
  };
  row("Model", options.model);
  row("Architecture", fmt::format("{}, {} parameters", architecture.model_type,
                                  format_parameters(report.parameters)));
  const LayerLayout& last = architecture.layers.back();
  row("Shape",
      fmt::format("{} layers, hidden size {}, MLP size {}, vocabulary of {}",
                  architecture.layer_count(), architecture.hidden_size,
                  last.find_experts() && !last.find_mlp() ? architecture.experts().each.width
                                                          : architecture.intermediate_size,
                  architecture.vocab_size));
  row("Attention",
      fmt::format("{} heads of size {}, {} for keys and values", architecture.attention().heads,
                  architecture.attention().head_dim, architecture.attention().kv_heads));
  if (architecture.window() > 0) {
    row("Window", fmt::format("{} tokens, in layers with {} of the KV cache per token",
                              architecture.window(), format_bytes(report.window_bytes_per_token)));
  }
  if (report.table_parameters > 0) {
    row("Tables", fmt::format("{} parameters, which stay on disk",
                              format_parameters(report.table_parameters)));
  }
  if (report.state_bytes_per_sequence > 0) {
    row("Delta net",
        fmt::format("{} layers, {} of state per sequence", architecture.delta_net_layers(),
                    format_bytes(report.state_bytes_per_sequence)));
  }
  if (architecture.experts().count > 0) row("Experts", describe_experts(report));
  if (options.pooling == true) row("Gives", "vectors, from the last token");
  if (architecture.may_see_images) row("Images", "through its vision tower, on the CPU");
  row("Checkpoint", describe_checkpoint(report));
  row("Chat template", report.chat ? "yes" : "no");
  if (report.chat) {
    row("Tools", describe_tool_use(*report.chat));
    row("Reasoning", describe_reasoning(*report.chat));
  }
  row("Context", fmt::format("{} tokens, of the model's {}", report.max_model_len,
                             architecture.max_position_embeddings));
  if (options.tensor_parallel_size > 1) {
    row("Ranks", "state, weights, cache, threads and memory are those" + on_each_rank(options));
  }
  row("Weights",
      fmt::format("{}, {}", name_of(report.weight_dtype), format_bytes(report.weight_bytes)));
  row("KV cache", fmt::format("{}, {} per token", name_of(report.kv_cache_dtype),
                              format_bytes(report.kv_bytes_per_token)));
  row("Processor", report.gpu ? report.describe_processor()
                              : fmt::format("{}, {} thread{}", report.instruction_set,
                                            report.threads, report.threads == 1 ? "" : "s"));
  for (const GpuReport& gpu : list_gpus()) row("Device", gpu.describe());
  row("Memory",
      fmt::format("{} with one full context; {} available", format_bytes(report.needed_bytes),
                  format_bytes(report.available_bytes)));
  row("Runs here", report.fits() ? "yes" : "no: try " + report.advice_for_fitting(options));
  return text;
}

}  // namespace

void execute(const InspectCommand& command) {
  set_log_level(LogLevel::kWarning);
  const std::optional<EmbedderPlan> embedder = plan_embedder(command.engine);
  if (embedder && embedder->encoder)
    return print(describe_encoder(command.engine, *embedder, command.json));
  const EngineOptions options = embedder ? options_for_vectors(command.engine) : command.engine;
  const ModelReport report = inspect_model(options);
  print(command.json ? dump_json(to_json(options, report)) + '\n' : to_text(options, report));
}

}  // namespace octavo
