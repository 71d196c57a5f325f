#include "quantize/folding.h"

#include <utility>

namespace octavo {
namespace {

class Folder {
 public:
  Folder(const ModelConfig& config, TensorSet& layer) : dtype_(config.dtype), layer_(layer) {
    for (const auto& [module, tensor] : layer.matrices) matrices.emplace(module, tensor);
  }

  void divide_vector(const std::string& name, std::span<const float> divisors) {
    std::vector<float>& values = layer_.vectors.at(name);
    for (size_t i = 0; i < values.size(); ++i)
      values[i] = round_to(dtype_, values[i] / divisors[i]);
  }

  void divide_outputs(const std::string& module, std::span<const float> divisors) {
    std::vector<float>& factors = matrices.at(module).row_factors;
    for (size_t i = 0; i < factors.size(); ++i) factors[i] /= divisors[i];
    if (layer_.contains(module + ".bias")) divide_vector(module + ".bias", divisors);
  }

  std::map<std::string, FoldedMatrix> matrices;

 private:
  DType dtype_;
  TensorSet& layer_;
};

void fold_keys(const ModelConfig& config, const LayerNames& names,
               const std::vector<float>& key_divisors, bool has_norms, Folder& folder) {
  std::vector<float> query_divisors;
  for (const int channel : kv_channels(config)) query_divisors.push_back(1 / key_divisors[channel]);
  if (has_norms) {
    folder.divide_vector(names.query_norm, query_divisors);
    folder.divide_vector(names.key_norm, key_divisors);
  } else {
    folder.divide_outputs(names.query, query_divisors);
    folder.divide_outputs(names.key, key_divisors);
  }
}

}  // namespace

std::vector<int> kv_channels(const ModelConfig& config) {
  const int group = config.num_attention_heads / config.num_key_value_heads;
  std::vector<int> channels;
  for (int head = 0; head < config.num_attention_heads; ++head) {
    for (int i = 0; i < config.head_dim; ++i)
      channels.push_back(head / group * config.head_dim + i);
  }
  return channels;
}

FoldedMatrix::FoldedMatrix(QuantizedTensor source)
    : row_factors(source.rows, 1), column_factors(source.columns, 1), source_(std::move(source)) {}

void FoldedMatrix::read_row(int row, std::span<float> out) const {
  source_.dequantize_row(row, out);
  const float factor = row_factors[row];
  for (size_t i = 0; i < out.size(); ++i) out[i] *= factor * column_factors[i];
}

std::map<std::string, FoldedMatrix> apply_folds(const ModelConfig& config, const LayerNames& names,
                                                const Folds& folds, TensorSet& layer) {
  Folder folder(config, layer);
  for (const Site site : kSites) {
    const std::vector<float>& divisors = folds.input_divisors[site];
    if (divisors.empty()) continue;
    for (const std::string& module : names.modules[site]) {
      folder.matrices.at(module).column_factors = divisors;
    }
    if (site == kAttentionOutput) {
      std::vector<float> value_divisors(config.num_key_value_heads * config.head_dim);
      const std::vector<int> channels = kv_channels(config);
      for (size_t i = 0; i < channels.size(); ++i) value_divisors[channels[i]] = divisors[i];
      folder.divide_outputs(names.value, value_divisors);
    } else if (site == kDown) {
      folder.divide_outputs(names.up, divisors);
    } else {
      folder.divide_vector(names.input_norms[site], divisors);
    }
  }
  if (!folds.key_divisors.empty()) {
    fold_keys(config, names, folds.key_divisors, layer.contains(names.key_norm), folder);
  }
  return std::move(folder.matrices);
}

}  // namespace octavo
