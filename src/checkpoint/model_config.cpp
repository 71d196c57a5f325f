#include "checkpoint/model_config.h"

#include <algorithm>
#include <array>
#include <climits>
#include <cmath>

#include "base/error.h"
#include "checkpoint/model_source.h"
#include "checkpoint/rope_config.h"
#include "checkpoint/settings.h"

namespace octavo {
namespace {

constexpr int kMaxVocabulary = 1 << 21;
constexpr int kMaxHidden = 1 << 16;
constexpr int kMaxIntermediate = 1 << 17;
constexpr int kMaxLayers = 1024;
constexpr int kMaxHeads = 1024;
constexpr int kMaxHeadDim = 1024;

// What differs between the families' config classes in Transformers: defaults, and which keys
// have any effect.
struct Family {
  std::string_view model_type;
  int vocab_size = 0;
  int intermediate_size = 0;
  int max_position_embeddings = 0;
  std::optional<int> num_key_value_heads;
  std::optional<int> head_dim;
  std::optional<TokenId> eos_token_id;
  bool reads_attention_bias = false;
  bool reads_mlp_bias = false;
  bool reads_sliding_window = false;
};

constexpr std::array kFamilies = {
    Family{.model_type = "llama",
           .vocab_size = 32000,
           .intermediate_size = 11008,
           .max_position_embeddings = 2048,
           .eos_token_id = 2,
           .reads_attention_bias = true,
           .reads_mlp_bias = true},
    Family{.model_type = "qwen2",
           .vocab_size = 151936,
           .intermediate_size = 22016,
           .max_position_embeddings = 32768,
           .num_key_value_heads = 32,
           .reads_sliding_window = true},
    Family{.model_type = "qwen3",
           .vocab_size = 151936,
           .intermediate_size = 22016,
           .max_position_embeddings = 32768,
           .num_key_value_heads = 32,
           .head_dim = 128,
           .reads_attention_bias = true,
           .reads_sliding_window = true},
};

const Family& find_family(const Settings& settings, std::span<const std::string_view> known) {
  const std::optional<std::string> model_type = settings.text("model_type");
  std::string names;
  for (const Family& family : kFamilies) {
    if (std::ranges::find(known, family.model_type) == known.end()) continue;
    if (model_type == family.model_type) return family;
    names += fmt::format("{}{}", names.empty() ? "" : ", ", family.model_type);
  }
  settings.refuse("model_type", fmt::format("The supported architectures are {}.", names));
}

// A classifier or reward model shares its model_type with the language model.
void refuse_other_heads(const Settings& settings) {
  for (const std::string& name : settings.texts("architectures")) {
    if (name.ends_with("Classification") || name.ends_with("QuestionAnswering") ||
        name.ends_with("RewardModel")) {
      settings.refuse("architectures", "Only models that generate text are supported.");
    }
  }
}

void refuse_other_activations(const Settings& settings) {
  const std::string activation = settings.text("hidden_act").value_or("silu");
  if (activation != "silu" && activation != "swish") {
    settings.refuse("hidden_act", "The only supported activation is silu.");
  }
}

void refuse_sliding_window(const Settings& settings, int layers) {
  constexpr std::string_view kAdvice = "Sliding-window attention is not supported.";
  if (settings.has("layer_types")) {
    const std::vector<std::string> types = settings.texts("layer_types");
    if (std::ssize(types) != layers) settings.refuse("layer_types", "It needs one entry a layer.");
    for (const std::string& type : types) {
      if (type == "full_attention") continue;
      settings.refuse("layer_types",
                      type == "sliding_attention" ? kAdvice : "Only full_attention is supported.");
    }
  } else if (settings.flag("use_sliding_window") == true &&
             !settings.is_explicit_null("sliding_window") &&
             settings.integer("max_window_layers", 0, INT_MAX).value_or(28) < layers) {
    settings.refuse("use_sliding_window", kAdvice);
  }
}

DType read_dtype(const Settings& settings) {
  const std::string_view key = settings.has("dtype") ? "dtype" : "torch_dtype";
  const std::string name = settings.text(key).value_or("bfloat16");
  for (const DType dtype : {DType::kBFloat16, DType::kFloat16, DType::kFloat32}) {
    if (name == name_of(dtype)) return dtype;
  }
  settings.refuse(key, "It must be bfloat16, float16 or float32.");
}

void read_heads(const Settings& settings, const Family& family, ModelConfig& config) {
  const int heads = settings.integer("num_attention_heads", 1, kMaxHeads).value_or(32);
  config.num_attention_heads = heads;

  constexpr std::string_view kKvHeads = "num_key_value_heads";
  const int default_kv_heads =
      settings.is_explicit_null(kKvHeads) ? heads : family.num_key_value_heads.value_or(heads);
  config.num_key_value_heads = settings.integer(kKvHeads, 1, kMaxHeads).value_or(default_kv_heads);
  if (heads % config.num_key_value_heads != 0) {
    settings.refuse(kKvHeads,
                    fmt::format("It must divide num_attention_heads, which is {}.", heads));
  }

  std::optional<int> head_dim = settings.integer("head_dim", 2, kMaxHeadDim);
  if (!head_dim) head_dim = family.head_dim;
  if (head_dim && *head_dim % 2 != 0) settings.refuse("head_dim", "It must be even.");
  config.head_dim = head_dim.value_or(config.hidden_size / heads);
  if (!head_dim && (config.hidden_size % (2 * heads) != 0 || config.head_dim > kMaxHeadDim)) {
    settings.refuse("num_attention_heads",
                    fmt::format("It must cut hidden_size, which is {}, into heads of an even size "
                                "up to {}.",
                                config.hidden_size, kMaxHeadDim));
  }
}

// Lets the layers above multiply sizes as ints.
void check_products(const ModelConfig& config) {
  const auto check = [&](std::string_view formula, int64_t product) {
    if (product <= INT_MAX) return;
    throw_input_error("{}: {} is {}, and the limit is {}. Check those values.",
                      config.path.string(), formula, product, INT_MAX);
  };
  const int64_t hidden = config.hidden_size;
  const int64_t head_dim = config.head_dim;
  const int64_t kv_heads = config.num_key_value_heads;
  check("vocab_size * hidden_size", config.vocab_size * hidden);
  check("2 * intermediate_size * hidden_size", 2 * hidden * config.intermediate_size);
  check("(num_attention_heads + 2 * num_key_value_heads) * head_dim * hidden_size",
        (config.num_attention_heads + 2 * kv_heads) * head_dim * hidden);
  check("max_position_embeddings * head_dim", config.max_position_embeddings * head_dim);
  check("8 * num_hidden_layers * num_key_value_heads * head_dim (a token's bytes in an FP32 cache)",
        8 * kv_heads * head_dim * config.num_hidden_layers);
}

std::vector<TokenId> read_eos(const Settings& settings, const Family& family, int vocab_size) {
  std::vector<TokenId> ids = settings.integers("eos_token_id", -1, INT_MAX);
  if (family.eos_token_id && !settings.has("eos_token_id") &&
      !settings.is_explicit_null("eos_token_id")) {
    ids.push_back(*family.eos_token_id);
  }
  // Transformers accepts ids that the model can never produce.
  std::erase_if(ids, [&](TokenId id) { return id < 0 || id >= vocab_size; });
  return ids;
}

}  // namespace

ModelConfig read_model_config(ModelSource& source,
                              std::span<const std::string_view> known_model_types) {
  ModelConfig config{.path = source.require("config.json")};
  const Settings settings = source.read_config();
  const Family& family = find_family(settings, known_model_types);
  refuse_other_heads(settings);
  refuse_other_activations(settings);

  const auto size = [&](std::string_view key, int most, int otherwise) {
    if (settings.is_explicit_null(key)) settings.refuse(key, "Expected a whole number.");
    return settings.integer(key, 1, most).value_or(otherwise);
  };
  config.model_type = family.model_type;
  config.dtype = read_dtype(settings);
  config.vocab_size = size("vocab_size", kMaxVocabulary, family.vocab_size);
  config.hidden_size = size("hidden_size", kMaxHidden, 4096);
  config.intermediate_size = size("intermediate_size", kMaxIntermediate, family.intermediate_size);
  config.num_hidden_layers = size("num_hidden_layers", kMaxLayers, 32);
  read_heads(settings, family, config);
  if (family.reads_sliding_window) refuse_sliding_window(settings, config.num_hidden_layers);

  const int positions =
      size("max_position_embeddings", kMaxPositions, family.max_position_embeddings);
  config.rope = read_rope_config(settings, config.head_dim, positions);
  config.max_position_embeddings = static_cast<int>(
      std::clamp<double>(scaled_positions(config.rope, positions), positions, kMaxPositions));

  config.rms_norm_eps =
      static_cast<float>(settings.number("rms_norm_eps", 1e-30, 1).value_or(1e-6));
  config.tie_word_embeddings = settings.flag("tie_word_embeddings") == true;
  config.attention_bias = family.reads_attention_bias && settings.flag("attention_bias") == true;
  config.mlp_bias = family.reads_mlp_bias && settings.flag("mlp_bias") == true;
  config.eos_token_ids = read_eos(settings, family, config.vocab_size);
  check_products(config);
  return config;
}

}  // namespace octavo
