#include "model/encoders/parts.h"

namespace octavo {

EncoderShape read_encoder_shape(const Settings& config, std::string_view layers_key,
                                std::string_view heads_key, EncoderShape usual) {
  EncoderShape shape = usual;
  shape.layers = config.size(layers_key, 1024, usual.layers);
  shape.width = config.size("hidden_size", 1 << 13, usual.width);
  shape.heads = config.size(heads_key, 1024, usual.heads);
  shape.mlp_width = config.size("intermediate_size", 1 << 15, usual.mlp_width);
  if (shape.width % shape.heads != 0)
    config.refuse(heads_key, fmt::format("It must divide hidden_size, which is {}.", shape.width));
  const std::optional<std::string> activation = config.text("hidden_act");
  if (activation == "gelu") {
    shape.activation = EncoderActivation::kGelu;
  } else if (activation == "gelu_new" || activation == "gelu_pytorch_tanh") {
    shape.activation = EncoderActivation::kGeluByTanh;
  } else if (activation) {
    config.refuse("hidden_act", "An encoder runs gelu, gelu_new or gelu_pytorch_tanh.");
  }
  return shape;
}

LayerNorm read_layer_norm(WeightReader& reader, const std::string& module,
                          const EncoderShape& shape) {
  // The first BERTs have TensorFlow's names.
  const bool is_old = reader.contains(module + ".gamma");
  return {reader.vector(module + (is_old ? ".gamma" : ".weight"), shape.width),
          reader.vector({module + (is_old ? ".beta" : ".bias"), 0}, shape.width), shape.epsilon};
}

LinearSpec read_biased(WeightReader& reader, const std::vector<MatrixName>& names, int rows,
                       int columns) {
  LinearSpec spec;
  for (const MatrixName& name : names) {
    spec.parts.push_back(reader.matrix(name, rows, columns));
    const std::vector<float> bias = reader.vector({name.module + ".bias", 0}, rows);
    spec.bias.insert(spec.bias.end(), bias.begin(), bias.end());
  }
  return spec;
}

}  // namespace octavo
