#include "model/families/parts/family.h"

namespace octavo {
namespace {

// Of the models' own code. Transformers reads none of them.
constexpr UnbuiltKey kUnbuiltInPhi[] = {
    {"attention_bias", "A bias in this family", "[false]"},
    {"mlp_bias", "A bias in this family", "[false]"},
    {"lm_head_bias", "A bias in this family", "[false]"},
    {"full_attn_mod", "Full attention in only some layers", "[1]"},
    {"interpolate_factor", "That scaling of RoPE", "[1]"},
};

// Llama with fused matrices. Phi-4 has this type too.
Architecture phi3(const Config& config) {
  refuse_unbuilt_keys(config, kUnbuiltInPhi, kWouldAnswerOtherwise);
  config.ignore("embd_pdrop resid_pdrop");
  Architecture model = read_decoder(config, {.vocab_size = 32064,
                                             .hidden_size = 3072,
                                             .intermediate_size = 8192,
                                             .max_position_embeddings = 4096,
                                             .partial_rotary_factor = 1,
                                             .eos_token_id = 32000,
                                             .rms_norm_eps = 1e-5,
                                             .rope = RopeDialect::kPhi});
  for (LayerLayout& layer : model.layers) {
    AttentionLayout& attention = layer.attention();
    attention.query = attention.key = attention.value = attention.module + ".qkv_proj";
    layer.mlp().gate = layer.mlp().up = layer.name + ".mlp.gate_up_proj";
  }
  read_windows(config, {.follows_layer_types = false}, model);
  return model;
}

}  // namespace

Family phi3_family() { return {{"phi3", phi3}}; }

}  // namespace octavo
