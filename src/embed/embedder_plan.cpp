#include "embed/embedder_plan.h"

#include <algorithm>
#include <climits>

#include "base/log.h"
#include "base/machine.h"
#include "base/printable.h"
#include "loader/numerics_choice.h"

namespace octavo {
namespace {

void note_unused_flags(const EngineOptions& options) {
  const std::pair<const char*, bool> flags[] = {
      {"--chat-template", !options.chat_template.empty()},
      {"--gpu-memory-utilization", options.gpu_memory_utilization.has_value()},
      {"--kv-cache-dtype", options.kv_cache_dtype.has_value()},
      {"--kv-cache-memory-bytes", options.kv_cache_memory_bytes.has_value()},
      {"--resident-experts", options.resident_experts.has_value()},
      {"--speculative-config", static_cast<bool>(options.speculative_config)}};
  for (const auto& [name, is_given] : flags) {
    if (is_given) log_info("{} has no effect on {}, which is an encoder.", name, options.model);
  }
}

EncoderPlan plan_encoder(const EngineOptions& options, ModelSource& source,
                         const Settings& config) {
  if (options.pooling == false) {
    throw_input_error("--runner generate: {} is an encoder, which writes no text.", source.name());
  }
  EncoderPlan plan = {BertConfig(config)};
  ModelReport model = {.quantization = read_quantization_config(source)};
  model.architecture.path = config.origin();
  model.architecture.dtype = DType::kFloat32;
  plan.numerics = choose_numerics(options, model);
  for (const char* key : {"torch_dtype", "dtype"}) {
    if (config.is_among(key, R"(["float16"])")) plan.weight_dtype = DType::kFloat16;
    if (config.is_among(key, R"(["bfloat16"])")) plan.weight_dtype = DType::kBFloat16;
  }
  LinearSpec usual;
  usual.parts.emplace_back().dtype = model.quantization.weight_dtype.value_or(plan.weight_dtype);
  plan.weight_dtype = plan.numerics.weight_dtype(usual);
  plan.weight_bytes = plan.config.shape.parameters() * size_of(plan.weight_dtype);
  plan.threads = options.threads.value_or(usable_cores());
  note_unused_flags(options);
  return plan;
}

// As sentence-transformers has it, unless the flag says otherwise.
int choose_max_tokens(const EngineOptions& options, const EmbedderPlan& plan) {
  const int positions = plan.encoder ? plan.encoder->config.max_tokens() : INT_MAX;
  if (options.max_model_len > positions) {
    throw_input_error("--max-model-len {} is more than the {} positions that {} has. Lower it.",
                      *options.max_model_len, positions, plan.source->name());
  }
  if (options.max_model_len) return *options.max_model_len;
  if (plan.pooling.max_tokens) return std::min(*plan.pooling.max_tokens, positions);
  const auto path = plan.source->find("tokenizer_config.json");
  // Transformers writes 1e30 for no limit.
  const auto stated =
      path ? Settings::read(*path).number("model_max_length", 1, 1e300) : std::nullopt;
  return static_cast<int>(std::min<double>(stated.value_or(positions), positions));
}

void refuse_flags_of_generators(const EngineOptions& options) {
  if (options.tensor_parallel_size > 1) {
    throw_input_error("{} gives vectors, and runs on one rank. Leave --tensor-parallel-size out.",
                      options.model);
  }
  if (!options.adapters.empty()) {
    throw_input_error("{} gives vectors, and takes no adapters. Merge them with PEFT.",
                      options.model);
  }
}

}  // namespace

std::optional<EmbedderPlan> plan_embedder(const EngineOptions& options) {
  EmbedderPlan plan = {open_model_source(options.model, options.hub)};
  ModelSource& source = *plan.source;
  source.override_config(options.hf_overrides);
  const Settings config = source.read_config();
  if (BertConfig::describes(config)) {
    plan.encoder = plan_encoder(options, source, config);
  } else if (options.pooling ? !*options.pooling : !has_pooling_files(source)) {
    if (!options.pooler_config) return std::nullopt;
    throw_input_error("--pooler-config: {} writes text. Add --runner pooling for its vectors.",
                      source.name());
  }
  refuse_flags_of_generators(options);
  if (!plan.scores()) {
    plan.pooling = read_pooling(source, plan.encoder ? Pooling::Rows::kFirst : Pooling::Rows::kLast,
                                options.pooler_config);
  } else if (options.pooler_config) {
    throw_input_error("--pooler-config: {} is a cross-encoder, which pools nothing.",
                      source.name());
  }
  if (!plan.encoder && plan.pooling.rows != Pooling::Rows::kLast) {
    throw_input_error(
        "{} is a decoder whose vector is not its last token's. Only that kind is served.",
        source.name());
  }
  plan.max_tokens = choose_max_tokens(options, plan);
  return plan;
}

EngineOptions options_for_vectors(EngineOptions options) {
  options.pooling = true;
  options.speculation = false;
  options.speculative_config = {};
  return options;
}

Bert open_bert(const EmbedderPlan& plan, LoadFormat format) {
  const EncoderPlan& encoder = plan.encoder.value();
  const bool is_dummy = format == LoadFormat::kDummy;
  const uint64_t bytes =
      encoder.weight_bytes + (is_dummy ? sizeof(float) * encoder.config.parameters() : 0);
  if (const uint64_t available = available_memory_bytes(); bytes > available) {
    throw_input_error("{} needs {} of memory, and {} is free.", plan.source->name(),
                      format_bytes(bytes), format_bytes(available));
  }
  const QuantizationConfig quantization = read_quantization_config(*plan.source);
  const auto weights = is_dummy ? make_dummy_weights(DType::kFloat32, quantization)
                                : open_weights(*plan.source, quantization);
  return read_bert(encoder.config, *weights);
}

}  // namespace octavo
