#include "model/families.h"

namespace octavo {

Family mistral_family() {
  const ModelType type = {.name = "mistral",
                          .vocab_size = 32000,
                          .intermediate_size = 14336,
                          .max_position_embeddings = 131072,
                          .num_key_value_heads = 8,
                          .eos_token_id = 2,
                          .window = ModelType::Window::kUnlessNull};
  return {.types = {type}, .add_layer = add_llama_layer};
}

}  // namespace octavo
