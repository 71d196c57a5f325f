#include <climits>

#include "model/families/parts/hybrid.h"

namespace octavo {
namespace {

// Gates on several residual streams take the place of all norms on the one.
void read_streams(const Config& config, Architecture& model) {
  constexpr int kMaxStreams = 16;
  model.streams = config.integer("hc_count", 2, kMaxStreams).value_or(4);
  const int rank = config.size("hc_lowrank", kMaxHeadSize, 320);
  const auto gates_in = [&](const std::string& module) {
    return StreamGatesLayout{.norm = norm_like_final(model, module + ".hc_norm.weight"),
                             .down = module + ".input_mix_weight_down",
                             .up = module + ".input_mix_weight_up",
                             .rank = rank,
                             .inject = module + ".block_inject_weight"};
  };
  for (LayerLayout& layer : model.layers) {
    layer.mixer_branch = {.stream_gates = gates_in(layer.name + ".attn_hyper_connection")};
    layer.feed_forward_branch = {.stream_gates = gates_in(layer.name + ".mlp_hyper_connection")};
  }
  model.final_gates = gates_in("model.hyper_connection_mixer");
  model.final_gates->inject.clear();
}

void read_key_choice(const Config& config, int usual_heads, Architecture& model) {
  config.integer("indexer_kv_heads", 1, 1);
  const int block = config.size("indexer_compress_ratio", kMaxHeadSize, 4);
  const int budget = config.size("indexer_budget", INT_MAX, 2048);
  if (budget % block != 0)
    config.refuse("indexer_budget", "It must be a multiple of indexer_compress_ratio.");
  const int heads = config.size("indexer_n_heads", kMaxHeads, usual_heads);
  const int head_dim = config.size("indexer_head_dim", kMaxHeadSize, 256);
  if (model.attention().rope->rotary_dim > head_dim) {
    config.refuse("indexer_head_dim", "It must be at least as many values as RoPE turns.");
  }
  if (model.long_after()) config.refuse("rope_parameters", "This architecture has no LongRoPE.");
  for (LayerLayout& layer : model.layers) {
    if (layer.find_attention() == nullptr) continue;
    const std::string module = layer.attention().module + ".indexer";
    layer.attention().key_choice = {
        .projection = module + ".index_qk_proj",
        .query_norm = norm_like_final(model, module + ".q_layernorm.weight"),
        .key_norm = norm_like_final(model, module + ".k_layernorm.weight"),
        .heads = heads,
        .head_dim = head_dim,
        .block_tokens = block,
        .chosen_blocks = budget / block};
  }
}

Architecture with_streams(const Config& config, int intermediate_size, int index_heads) {
  // Its draft head is not read.
  config.ignore("mtp num_mtp_layers mtp_layer_types number_of_conv_states");
  Architecture model = read_hybrid(config,
                                   {.vocab_size = 248320,
                                    .hidden_size = 2048,
                                    .intermediate_size = intermediate_size,
                                    .num_hidden_layers = 40,
                                    .num_key_value_heads = 2,
                                    .partial_rotary_factor = 1},
                                   HybridKind::kSparse);
  read_streams(config, model);
  read_key_choice(config, index_heads, model);
  return model;
}

Architecture qwen4(const Config& config) { return with_streams(config, 12288, 16); }

Architecture qwen4_moe(const Config& config) {
  Architecture model = with_streams(config, 0, 4);
  ExpertsLayout experts =
      read_experts_with_shared(config, model, {.count = 512, .chosen = 10, .width = 512});
  experts.renormalize = config.flag("norm_topk_prob").value_or(true);
  for (LayerLayout& layer : model.layers)
    layer.feed_forward = name_experts(experts, layer.name + ".mlp");
  read_ngrams(config, model);
  return model;
}

}  // namespace

Family qwen4_family() {
  return {{.name = "qwen4", .read = qwen4, .is_multimodal = true},
          {.name = "qwen4_moe", .read = qwen4_moe, .is_multimodal = true},
          {.name = "qwen4_exp", .read = qwen4_moe, .is_multimodal = true}};
}

}  // namespace octavo
