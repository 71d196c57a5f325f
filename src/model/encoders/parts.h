// What the encoders share in reading their configs and tensors. All of these throw an InputError.
#pragma once

#include <string>
#include <vector>

#include "checkpoint/settings.h"
#include "checkpoint/weight_reader.h"
#include "ops/encoder.h"

namespace octavo {

struct EncoderShape {
  int layers = 0;
  int width = 0;
  int heads = 0;
  int mlp_width = 0;
  EncoderActivation activation = EncoderActivation::kGelu;
  float epsilon = 0;

  // Of its blocks' matrices.
  uint64_t parameters() const { return uint64_t{2} * layers * width * (2 * width + mlp_width); }
};

// `usual` has what Transformers takes for keys that are left out.
EncoderShape read_encoder_shape(const Settings& config, std::string_view layers_key,
                                std::string_view heads_key, EncoderShape usual);

LayerNorm read_layer_norm(WeightReader& reader, const std::string& module,
                          const EncoderShape& shape);
// Matrices of `rows` each with the same input, and their biases.
LinearSpec read_biased(WeightReader& reader, const std::vector<MatrixName>& names, int rows,
                       int columns);

}  // namespace octavo
