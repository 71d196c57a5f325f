#include "embed/embedder_plan.h"

#include <algorithm>
#include <climits>

#include "base/log.h"
#include "base/machine.h"
#include "base/printable.h"
#include "loader/numerics_choice.h"

namespace octavo {
namespace {

void note_unused_flags(const EngineOptions& options, bool is_encoder) {
  const std::pair<const char*, bool> flags[] = {
      {"--chat-template", !options.chat_template.empty()},
      {"--generation-config", !options.generation_config.empty()},
      {"--override-generation-config", static_cast<bool>(options.override_generation_config)},
      {"--speculative-config", static_cast<bool>(options.speculative_config)},
      {"--gpu-memory-utilization", is_encoder && options.gpu_memory_utilization},
      {"--kv-cache-dtype", is_encoder && options.kv_cache_dtype},
      {"--kv-cache-memory-bytes", is_encoder && options.kv_cache_memory_bytes},
      {"--resident-experts", is_encoder && options.resident_experts}};
  for (const auto& [name, is_given] : flags) {
    if (is_given) log_info("{} has no effect on {}, which writes no text.", name, options.model);
  }
}

EncoderPlan plan_encoder(const EngineOptions& options, ModelSource& source,
                         const Settings& config) {
  if (options.pooling == false) {
    throw_input_error("--runner generate: {} is an encoder, which writes no text.", source.name());
  }
  EncoderPlan plan = {BertConfig(config)};
  ModelReport model;
  model.quantization = read_quantization_config(source);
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
  return plan;
}

// As sentence-transformers has it, unless the flag says otherwise.
int choose_max_tokens(const EngineOptions& options, const EmbedderPlan& plan) {
  const int positions = plan.encoder ? plan.encoder->config.max_tokens() : INT_MAX;
  if (options.max_model_len > positions) {
    throw_input_error("--max-model-len {} is more than the {} positions that {} has. Lower it.",
                      *options.max_model_len, positions, plan.source->name());
  }
  return options.max_model_len.value_or(
      std::min(plan.sentences.max_tokens.value_or(positions), positions));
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
  note_unused_flags(options, plan.encoder.has_value());
  plan.sentences = read_sentence_settings(source, plan.scores());
  if (!plan.scores()) {
    plan.pooling = read_pooling(source, plan.encoder ? Pooling::Rows::kFirst : Pooling::Rows::kLast,
                                !plan.sentences.prompt.empty(), options.pooler_config);
  } else if (options.pooler_config || options.converts_to_embedder) {
    throw_input_error("{}: {} is a cross-encoder, which gives no vectors. Leave the flag out.",
                      options.pooler_config ? "--pooler-config" : "--convert embed", source.name());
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
