#include <climits>

#include "model/families/parts/family.h"

namespace octavo {

void check_product(const std::filesystem::path& path, std::string_view formula, int64_t product) {
  if (product <= INT_MAX) return;
  throw_input_error("{}: {} is {}, and the limit is {}. Check those values.", path.string(),
                    formula, product, INT_MAX);
}

void check_products(const Architecture& model) {
  const int64_t hidden = model.hidden_size;
  check_product(model.path, "vocab_size * hidden_size", model.vocab_size * hidden);
  for (const LayerLayout& layer : model.layers) {
    const AttentionLayout* attention = layer.find_attention();
    if (attention == nullptr) continue;
    const int64_t head_dim = attention->head_dim;
    check_product(model.path,
                  "(num_attention_heads + 2 * num_key_value_heads) * head_dim * hidden_size",
                  (attention->heads + 2 * attention->kv_heads) * head_dim * hidden);
    check_product(model.path, "max_position_embeddings * head_dim",
                  model.max_position_embeddings * head_dim);
    check_product(
        model.path,
        "8 * num_hidden_layers * num_key_value_heads * head_dim (a token's bytes in an FP32 cache)",
        8 * head_dim * attention->kv_heads * model.layer_count());
  }
}

}  // namespace octavo
