#include "model/adapter.h"

#include <climits>
#include <cmath>
#include <nlohmann/json.hpp>

#include "base/excerpt.h"
#include "checkpoint/known_keys.h"
#include "checkpoint/model_source.h"
#include "checkpoint/safetensors.h"

namespace octavo {
namespace {

constexpr std::string_view kMergeIt =
    "Merge the adapter into its model with PEFT, and serve the result.";

constexpr UnbuiltKey kUnbuiltInAdapters[] = {
    {"peft_type", "Another method than LoRA", R"(["LORA"])"},
    {"use_dora", "DoRA", "[false]"},
    {"use_qalora", "QA-LoRA", "[false]"},
    {"use_bdlora", "Block-diagonal LoRA", "[false]"},
    {"bias", "Training biases", R"(["none"])"},
    {"lora_bias", "A bias in the adapter", "[false]"},
    {"fan_in_fan_out", "A transposed layer", "[false]"},
    {"modules_to_save", "Replacing whole modules", "[[]]"},
    {"trainable_token_indices", "Training single tokens", "[[], {}]"},
    {"target_parameters", "An adapter on experts", "[[]]"},
    {"layer_replication", "Repeating layers", "[[]]"},
    {"alora_invocation_tokens", "Activated LoRA", "[[]]"},
    {"arrow_config", "Routing between adapters"},
    {"kasa_config", "KaSA"},
    {"monteclora_config", "MonteCLoRA"},
    {"init_lora_weights", "A start that changes the model's own weights",
     R"([true, false, "gaussian", "eva", "orthogonal"])"},
};

// The tensors say which modules there are, and with which rank.
constexpr std::string_view kInertInAdapters =
    "r rank_pattern target_modules exclude_modules layers_to_transform layers_pattern task_type "
    "auto_mapping revision peft_version inference_mode lora_dropout megatron_config megatron_core "
    "loftq_config eva_config corda_config astra_config lora_ga_config velora_config "
    "qalora_group_size ensure_weight_tying";

// The first pattern that ends the module's name decides.
double alpha_of(const std::string& module, const Settings& config) {
  constexpr double kLargest = 1e9;
  if (const auto patterns = config.object("alpha_pattern")) {
    for (const std::string& key : patterns->keys()) {
      if (key.find_first_of("^$*+?|()[]{}\\") != key.npos)
        patterns->refuse(key, "Only names of modules are read there, not regular expressions.");
      if (('.' + module).ends_with('.' + key) && patterns->has(key))
        return *patterns->number(key, -kLargest, kLargest);
    }
  }
  return config.number("lora_alpha", -kLargest, kLargest).value_or(8);
}

QuantizedTensor matrix_of(const NamedTensor& entry) {
  const StoredTensor& stored = entry.second;
  if (!stored.dtype || size_of(*stored.dtype) < 2 || stored.shape.size() != 2 ||
      stored.bytes.empty() || stored.bytes.size() > INT_MAX) {
    throw_input_error("{} is {} of shape {}, and must be a matrix of floats.",
                      describe_tensor(entry), stored.dtype_name, describe_shape(stored.shape));
  }
  return {.origin = describe_tensor(entry),
          .dtype = *stored.dtype,
          .rows = static_cast<int>(stored.shape[0]),
          .columns = static_cast<int>(stored.shape[1]),
          .values = stored.bytes,
          .file = stored.file};
}

std::string without(std::string name, std::string_view part) {
  if (const size_t at = name.find(part); at != name.npos) name.erase(at, part.size());
  return name;
}

}  // namespace

Adapter::Adapter(ModelSource& source) {
  const Settings config = Settings::read(source.require(kConfigFile));
  refuse_unbuilt_keys(config, kUnbuiltInAdapters, kMergeIt);
  base_model = config.text("base_model_name_or_path").value_or("");
  const bool by_root = config.flag("use_rslora").value_or(false);
  const std::filesystem::path path = source.require("adapter_model.safetensors");
  const TensorMap tensors = read_safetensors(path);
  if (tensors.empty()) throw_input_error("{} has no tensors. Save it again.", path.string());

  constexpr std::string_view kDown = ".lora_A.weight";
  constexpr std::string_view kUp = ".lora_B.weight";
  for (const NamedTensor& entry : tensors) {
    const std::string& name = entry.first;
    const bool is_down = name.ends_with(kDown);
    if (!is_down && !name.ends_with(kUp)) {
      throw_input_error("{} is no part of a LoRA on a linear layer. {}", describe_tensor(entry),
                        kMergeIt);
    }
    const std::string stem = name.substr(0, name.size() - kDown.size());
    const auto other = tensors.find(stem + std::string(is_down ? kUp : kDown));
    if (other == tensors.end())
      throw_input_error("{} lacks its other half. {}", describe_tensor(entry), kCopyAgain);
    if (!is_down) continue;
    AdapterTerm term = {.down = matrix_of(entry), .up = matrix_of(*other)};
    const int rank = term.down.rows;
    if (term.up.columns != rank || rank > kMaxAdapterRank) {
      throw_input_error(
          "{} has rank {}, and its other half {}. They must agree, and be at most {}.",
          term.down.origin, rank, term.up.columns, kMaxAdapterRank);
    }
    const std::string module = without(stem, "base_model.model.");
    term.scale = static_cast<float>(alpha_of(module, config) / (by_root ? std::sqrt(rank) : rank));
    terms[without(module, "language_model.")] = std::move(term);
  }
  config.ignore(kInertInAdapters);
  config.ignore("lora_alpha alpha_pattern");
  warn_of_unread_keys(config);
}

std::optional<AdapterTerm> Adapter::term_of(const std::string& module, int rows,
                                            int columns) const {
  const auto found = terms.find(module);
  if (found == terms.end()) return std::nullopt;
  const AdapterTerm& term = found->second;
  if (term.up.rows == rows && term.down.columns == columns) return term;
  throw_input_error(
      "{} is for a layer of {} by {}, and this model's is {} by {}. Serve it on the model that it "
      "was trained on, which it gives as {}.",
      term.down.origin, term.up.rows, term.down.columns, rows, columns, quoted_excerpt(base_model));
}

}  // namespace octavo
