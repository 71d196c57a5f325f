// What to tell a user whose model no family describes.
#include <ranges>

#include "model/families/parts/family.h"

namespace octavo {
namespace {

struct OtherType {
  // With spaces between them.
  std::string_view names;
  std::string_view needs;
  std::string_view nearest;
};

constexpr OtherType kOtherTypes[] = {
    {"gemma", "a description of the first Gemma", "gemma3"},
    {"gemma2", "a soft cap on attention scores", "gemma3"},
    {"gemma3n gemma3n_text", "AltUp streams and sparse activations", "gemma4"},
    {"deepseek_v2 deepseek_v3 deepseek_v32 kimi_k2 glm4_moe_lite",
     "latent attention and grouped routing", "qwen3_moe"},
    {"glm4_moe", "routing by sigmoids, with a bias", "qwen3_moe"},
    {"gpt_oss", "attention sinks, and experts with biases in MXFP4", "qwen3_moe"},
    {"llama4 llama4_text", "attention in chunks, and experts that scale their input", "llama"},
    {"mixtral qwen2_moe olmoe phimoe", "a description of its experts", "qwen3_moe"},
    {"mamba mamba2 falcon_mamba falcon_h1 jamba nemotron_h granitemoehybrid", "Mamba layers",
     "qwen3_5"},
    {"lfm2 lfm2_moe", "layers of gated convolutions", "qwen3_5"},
    {"phi", "LayerNorm, and attention beside the MLP", "phi3"},
    {"olmo", "LayerNorm", "olmo2"},
    {"gpt2 gpt_neox gpt_bigcode gptj opt bloom falcon starcoder2 stablelm cohere cohere2",
     "LayerNorm", "llama"},
    {"qwen2_vl qwen2_5_vl qwen3_vl qwen3_vl_moe llava mllama", "a vision tower", "qwen3_5"},
    {"roberta distilbert mpnet modernbert deberta-v2 nomic_bert", "a description of its encoder",
     "bert"},
    {"t5 bart whisper", "an encoder and attention to it", "llama"},
};

}  // namespace

void refuse_model_type(const Settings& config, std::string_view supported) {
  const std::string name = config.text("model_type").value_or("");
  std::string advice;
  for (const OtherType& type : kOtherTypes) {
    for (const auto each : std::views::split(type.names, ' ')) {
      if (std::string_view(each.begin(), each.end()) != name) continue;
      advice = fmt::format("It needs {}, which Octavo lacks. The nearest that runs is {}. ",
                           type.needs, type.nearest);
    }
  }
  config.refuse("model_type",
                fmt::format("{}The supported architectures are {}.", advice, supported));
}

}  // namespace octavo
