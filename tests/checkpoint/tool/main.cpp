// Lets the Python tests reach the checkpoint layer. It prints JSON, or an error with status 1.
//
//   checkpoint_tool config MODEL          the three configs
//   checkpoint_tool load MODEL [FILE]     those and the tensors, whose FP32 values go to FILE
//   checkpoint_tool find MODEL NAME...    each file's path, or null
//   checkpoint_tool list MODEL            the names of the files
//   checkpoint_tool tensors FILE...       each safetensors file's tensors, or null if it is refused
//
// MODEL may end in @REVISION.
#include <array>
#include <fstream>
#include <nlohmann/json.hpp>

#include "base/error.h"
#include "base/json.h"
#include "checkpoint/generation_config.h"
#include "checkpoint/model_source.h"
#include "checkpoint/quantization_config.h"
#include "checkpoint/safetensors.h"
#include "checkpoint/weight_reader.h"
#include "model/architecture.h"

namespace octavo {
namespace {

template <class Value>
Json or_null(const std::optional<Value>& value) {
  return value ? Json(*value) : Json();
}

Json describe(const RopeConfig& rope) {
  constexpr std::array kKinds = {"default", "linear", "llama3", "yarn", "longrope"};
  return {{"rope_type", kKinds.at(static_cast<size_t>(rope.scaling))},
          {"rope_theta", rope.theta},
          {"rotary_dim", rope.rotary_dim},
          {"factor", rope.factor},
          {"original_max_position_embeddings", rope.original_max_position_embeddings},
          {"low_freq_factor", rope.low_freq_factor},
          {"high_freq_factor", rope.high_freq_factor},
          {"beta_fast", rope.beta_fast},
          {"beta_slow", rope.beta_slow},
          {"attention_factor", rope.attention_factor}};
}

// Sizes that only some families have.
Json describe_extras(const LayerLayout& layer) {
  Json sizes = {layer.find_mlp() ? layer.find_mlp()->width : 0, layer.own_input.has_value()};
  if (const auto& gates = layer.mixer_branch.stream_gates) sizes.push_back(gates->rank);
  if (const auto& own = layer.ngrams) {
    sizes.push_back({own->table_rows, own->shards, own->longest, own->width, own->taps});
  }
  if (const AttentionLayout* own = layer.find_attention()) {
    sizes.push_back({own->kv_heads, own->head_dim, own->value, or_null(own->borrows_from)});
    if (own->rope) sizes.push_back(describe(*own->rope));
    if (const auto& choice = own->key_choice) {
      sizes.push_back(
          {choice->heads, choice->head_dim, choice->block_tokens, choice->chosen_blocks});
    }
  }
  return sizes;
}

Json describe(const Architecture& config) {
  const auto& inputs = config.layer_inputs;
  Json extras = {config.streams, config.logit_cap, inputs ? inputs->width : 0,
                 inputs ? inputs->table_rows : 0};
  Json windows;
  const ExpertsLayout& experts = config.experts();
  DeltaNetShape linear;
  Json layers;
  Json ropes;
  for (const LayerLayout& layer : config.layers) {
    layers.push_back({layer.find_delta_net() != nullptr, layer.find_experts() != nullptr});
    if (layer.find_delta_net()) linear = layer.find_delta_net()->shape;
    extras.push_back(describe_extras(layer));
    windows.push_back(layer.find_attention() ? layer.find_attention()->window : 0);
    ropes.push_back(layer.find_attention() && layer.find_attention()->rope);
  }
  const AttentionLayout& attention = config.attention();
  const MlpLayout* mlp = config.layers.front().find_mlp();
  return {{"layers", layers},
          {"has_rope", ropes},
          {"windows", windows},
          {"extras", extras},
          {"scales",
           {config.embedding_scale, or_null(attention.score_scale),
            config.layers.front().residual_scale, config.logit_scale}},
          {"experts",
           {experts.count, experts.chosen, experts.each.width,
            experts.shared ? experts.shared->width : 0, experts.renormalize}},
          {"linear_attention",
           {linear.key_heads, linear.value_heads, linear.key_dim, linear.value_dim, linear.taps}},
          {"model_type", config.model_type},
          {"dtype", name_of(config.dtype)},
          {"vocab_size", config.vocab_size},
          {"hidden_size", config.hidden_size},
          {"intermediate_size", config.intermediate_size},
          {"num_hidden_layers", config.layer_count()},
          {"num_attention_heads", config.attention().heads},
          {"num_key_value_heads", config.attention().kv_heads},
          {"head_dim", config.attention().head_dim},
          {"max_position_embeddings", config.max_position_embeddings},
          {"rms_norm_eps", config.final_norm.epsilon},
          {"tie_word_embeddings", config.tie_word_embeddings},
          {"attention_bias", attention.output_bias},
          {"mlp_bias", mlp != nullptr && mlp->bias},
          {"eos_token_ids", config.eos_token_ids},
          {"rope", describe(attention.rope.value_or(RopeConfig()))}};
}

Json describe(const QuantizationConfig& config) {
  return {{"dialect", name_of(config.dialect)}, {"description", config.description}};
}

// What only --numerics checkpoint follows.
Json describe_simulation(const QuantizationConfig& config) {
  Json inputs;
  for (const LayerScheme& scheme : config.schemes) {
    inputs.push_back({static_cast<int>(scheme.inputs.scale), name_of(scheme.inputs.dtype),
                      scheme.inputs.group_columns, scheme.inputs.unsupported});
  }
  return {{"inputs", inputs}, {"key_scales_cover_cache", config.key_scales_cover_cache}};
}

Json describe(const GenerationConfig& config) {
  return {{"eos_token_ids", config.eos_token_ids},
          {"temperature", or_null(config.temperature)},
          {"top_k", or_null(config.top_k)},
          {"top_p", or_null(config.top_p)},
          {"min_p", or_null(config.min_p)},
          {"repetition_penalty", or_null(config.repetition_penalty)},
          {"presence_penalty", or_null(config.presence_penalty)},
          {"frequency_penalty", or_null(config.frequency_penalty)},
          {"max_new_tokens", or_null(config.max_new_tokens)}};
}

// Reads the tensors of any of the three families. Biases and head norms are taken where stored.
class TensorWalk {
 public:
  TensorWalk(const Architecture& config, WeightReader& reader, const std::string& values_path)
      : config_(config), reader_(reader) {
    if (!values_path.empty()) values_.open(values_path, std::ios::binary);
  }

  void run(Json& report) {
    matrix("model.embed_tokens", config_.vocab_size, config_.hidden_size);
    for (int index = 0; index < config_.layer_count(); ++index) {
      const std::string name = fmt::format("model.layers.{}.", index);
      layer(name);
      const auto scales = reader_.kv_scales(name + "self_attn", config_.attention().kv_heads);
      report["kv_scales"].push_back(scales ? Json{{"key", scales->key},
                                                  {"value", scales->value},
                                                  {"before_norm", scales->key_measured_before_norm}}
                                           : Json());
    }
    vector("model.norm.weight", config_.hidden_size);
    if (config_.tie_word_embeddings) {
      reader_.skip("lm_head");
    } else {
      matrix("lm_head", config_.vocab_size, config_.hidden_size);
    }
    reader_.check_all_read();
    report["tensors"] = tensors_;
    report["stored_bytes"] = reader_.stored_bytes();
  }

 private:
  void layer(const std::string& name) {
    const int hidden = config_.hidden_size;
    const int query = config_.attention().heads * config_.attention().head_dim;
    const int key = config_.attention().kv_heads * config_.attention().head_dim;
    vector(name + "input_layernorm.weight", hidden);
    matrix(name + "self_attn.q_proj", query, hidden);
    matrix(name + "self_attn.k_proj", key, hidden);
    matrix(name + "self_attn.v_proj", key, hidden);
    matrix(name + "self_attn.o_proj", hidden, query);
    for (const char* norm : {"self_attn.q_norm.weight", "self_attn.k_norm.weight"}) {
      if (reader_.contains(name + norm)) vector(name + norm, config_.attention().head_dim);
    }
    vector(name + "post_attention_layernorm.weight", hidden);
    matrix(name + "mlp.gate_proj", config_.intermediate_size, hidden);
    matrix(name + "mlp.up_proj", config_.intermediate_size, hidden);
    matrix(name + "mlp.down_proj", hidden, config_.intermediate_size);
  }

  void matrix(const std::string& module, int rows, int columns) {
    const QuantizedTensor tensor = reader_.matrix(module, rows, columns);
    tensors_[module + ".weight"] = {{"size", int64_t{rows} * columns},
                                    {"dtype", name_of(tensor.dtype)},
                                    {"input_scale", or_null(tensor.input_scale)}};
    std::vector<float> values(columns);
    for (int row = 0; row < rows && values_.is_open(); ++row) {
      tensor.dequantize_row(row, values);
      write(values);
    }
    if (reader_.contains(module + ".bias")) vector(module + ".bias", rows);
  }

  void vector(const std::string& name, int size) {
    write(reader_.vector(name, size));
    tensors_[name] = {{"size", size}};
  }

  void write(const std::vector<float>& values) {
    values_.write(reinterpret_cast<const char*>(values.data()), values.size() * sizeof(float));
  }

  const Architecture& config_;
  WeightReader& reader_;
  std::ofstream values_;
  Json tensors_;
};

Json describe_safetensors(const std::string& path) {
  try {
    Json tensors = Json::object();
    for (const auto& [name, tensor] : read_safetensors(path)) {
      const auto* bytes = reinterpret_cast<const uint8_t*>(tensor.bytes.data());
      tensors[name] = {{"dtype", tensor.dtype_name},
                       {"shape", tensor.shape},
                       {"data", std::vector<uint8_t>(bytes, bytes + tensor.bytes.size())}};
    }
    return tensors;
  } catch (const InputError&) {
    return nullptr;
  }
}

std::unique_ptr<ModelSource> open_with_revision(const std::string& model) {
  const size_t at = model.find('@');
  return open_model_source(model.substr(0, at),
                           {.revision = at == std::string::npos ? "" : model.substr(at + 1)});
}

Json run(const std::string& command, std::span<const std::string> arguments) {
  Json report;
  if (command == "tensors") {
    for (const std::string& path : arguments) report.push_back(describe_safetensors(path));
    return report;
  }
  const auto source = open_with_revision(arguments[0]);
  if (command == "list") return source->list_files();
  if (command == "find") {
    for (const std::string& name : arguments.subspan(1)) report[name] = or_null(source->find(name));
    return report;
  }
  const Architecture config = read_architecture(*source);
  const QuantizationConfig quantization = read_quantization_config(*source);
  report = {{"config", describe(config)},
            {"quantization", describe(quantization)},
            {"simulation", describe_simulation(quantization)},
            {"generation", describe(read_generation_config(*source))}};
  if (command == "load") {
    const auto reader = open_weights(*source, quantization);
    TensorWalk(config, *reader, arguments.size() > 1 ? arguments[1] : "").run(report);
  }
  return report;
}

}  // namespace
}  // namespace octavo

// Any other exception must end in an abort, which the tests tell from a refusal.
int main(int argc, char** argv) {  // NOLINT(bugprone-exception-escape)
  OCTAVO_CHECK(argc >= 3);
  try {
    const std::vector<std::string> arguments(argv + 2, argv + argc);
    fmt::print("{}\n", octavo::dump_json(octavo::run(argv[1], arguments)));
    return 0;
  } catch (const octavo::InputError& error) {
    fmt::print(stderr, "{}\n", error.what());
    return 1;
  }
}
