#include <algorithm>

#include "checkpoint/model_source.h"
#include "model/encoders/bert.h"
#include "model/families/parts/family.h"

namespace octavo {

#define OCTAVO_FAMILY(name) Family name##_family();
#include "families.inc"
#undef OCTAVO_FAMILY

namespace {

ModelType find_model_type(const Settings& config) {
  const std::optional<std::string> name = config.text("model_type");
  std::string names;
  for (const Family& family : {
#define OCTAVO_FAMILY(name) name##_family(),
#include "families.inc"
#undef OCTAVO_FAMILY
       }) {
    for (const ModelType& type : family) {
      if (name == type.name) return type;
      if (type.is_multimodal && name == fmt::format("{}_text", type.name)) return type;
      names += fmt::format("{}{}", names.empty() ? "" : ", ", type.name);
    }
  }
  refuse_model_type(config, names);
}

// A window that the context never passes changes nothing, and one cache serves prefixes better than
// two.
void drop_idle_windows(int context, Architecture& model) {
  const AttentionLayout& first = model.attention();
  const bool fits_one_cache = std::ranges::all_of(model.layers, [&](const LayerLayout& layer) {
    const AttentionLayout* own = layer.find_attention();
    return own == nullptr || (own->kv_heads == first.kv_heads && own->head_dim == first.head_dim);
  });
  if (!fits_one_cache || model.window() < context) return;
  for (LayerLayout& layer : model.layers) layer.attention().window = 0;
}

}  // namespace

Architecture read_architecture(ModelSource& source, std::optional<int> used_context) {
  const Settings whole = source.read_config();
  if (BertConfig::describes(whole)) {
    whole.refuse("model_type",
                 "That is an encoder, which writes no text. `octavo serve` gives its vectors or "
                 "scores, and -q int8 quantizes it as it loads.");
  }
  const ModelType type = find_model_type(whole);
  const Config config = {type.is_multimodal ? whole.object("text_config").value_or(whole) : whole,
                         whole, source.require("config.json")};
  Architecture model = type.read(config);
  model.model_type = type.name;
  check_products(model);
  drop_idle_windows(used_context.value_or(model.max_position_embeddings), model);
  check_other_keys(config);
  return model;
}

}  // namespace octavo
