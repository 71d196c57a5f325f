#include "quantize/rounding/folding.h"

#include <cmath>
#include <utility>

namespace octavo {
namespace {

// `stored` plus `offset` is what is divided.
float divided(DType dtype, float stored, float offset, float divisor) {
  return divisor == 1 ? stored : round_to(dtype, (stored + offset) / divisor - offset);
}

class Folder {
 public:
  Folder(DType dtype, TensorSet& layer) : dtype_(dtype), layer_(layer) {
    for (const auto& [module, tensor] : layer.matrices) matrices.emplace(module, tensor);
  }

  void divide_vector(const std::string& name, std::span<const float> divisors, float offset = 0) {
    std::vector<float>& values = layer_.vectors.at(name);
    for (size_t i = 0; i < values.size(); ++i) {
      values[i] = divided(dtype_, values[i], offset, divisors[i]);
    }
  }

  void divide_outputs(const std::string& module, std::span<const float> divisors,
                      int first_row = 0) {
    std::vector<float>& factors = matrices.at(module).row_factors;
    for (size_t i = 0; i < divisors.size(); ++i) factors.at(first_row + i) /= divisors[i];
    if (layer_.contains(module + ".bias")) divide_vector(module + ".bias", divisors);
  }

  // For a matrix that keeps its type.
  void store_folded(const std::string& module) {
    layer_.matrices.at(module) = matrices.at(module).stored();
  }

  std::map<std::string, FoldedMatrix> matrices;

 private:
  DType dtype_;
  TensorSet& layer_;
};

void fold_site(const LayerSites& layer, const Site& site, const std::vector<float>& divisors,
               Folder& folder) {
  for (const std::string& module : site.modules)
    folder.matrices.at(module).column_factors = divisors;
  for (const std::string& gate : site.gates) {
    folder.matrices.at(gate).column_factors = divisors;
    folder.store_folded(gate);
  }
  if (site.maker == Site::Maker::kValues) {
    std::vector<float> value_divisors(layer.attention->kv_heads * layer.attention->head_dim);
    const std::vector<int> channels = kv_channels(*layer.attention);
    for (size_t i = 0; i < channels.size(); ++i) value_divisors[channels[i]] = divisors[i];
    folder.divide_outputs(site.maker_name, value_divisors, site.first_maker_row);
  } else if (site.maker == Site::Maker::kRows) {
    folder.divide_outputs(site.maker_name, divisors, site.first_maker_row);
  } else {
    folder.divide_vector(site.maker_name, divisors, site.gain_offset);
  }
}

void fold_keys(const AttentionLayout& attention, const std::vector<float>& key_divisors,
               Folder& folder) {
  std::vector<float> query_divisors;
  for (const int channel : kv_channels(attention))
    query_divisors.push_back(1 / key_divisors[channel]);
  if (attention.key_norm) {
    folder.divide_vector(attention.query_norm->gains, query_divisors);
    folder.divide_vector(attention.key_norm->gains, key_divisors);
  } else {
    folder.divide_outputs(attention.query, query_divisors);
    folder.divide_outputs(attention.key, key_divisors, attention.first_key_row());
  }
}

}  // namespace

std::vector<int> kv_channels(const AttentionLayout& attention) {
  const int group = attention.heads / attention.kv_heads;
  std::vector<int> channels;
  for (int head = 0; head < attention.heads; ++head) {
    for (int i = 0; i < attention.head_dim; ++i)
      channels.push_back(head / group * attention.head_dim + i);
  }
  return channels;
}

void fit_to_gains(DType dtype, const Site& site, const TensorSet& layer,
                  std::vector<float>& divisors) {
  if (site.maker != Site::Maker::kNorm) return;
  const std::vector<float>& gains = layer.vectors.at(site.maker_name);
  const float offset = site.gain_offset;
  for (size_t i = 0; i < divisors.size(); ++i) {
    const float stored = gains[i % gains.size()];
    const float exact = (stored + offset) / (divided(dtype, stored, offset, divisors[i]) + offset);
    divisors[i] = std::isnormal(exact) ? exact : 1;
  }
}

FoldedMatrix::FoldedMatrix(QuantizedTensor source)
    : row_factors(source.rows, 1), column_factors(source.columns, 1), source_(std::move(source)) {}

void FoldedMatrix::read_row(int row, std::span<float> out) const {
  source_.dequantize_row(row, out);
  const float factor = row_factors[row];
  for (size_t i = 0; i < out.size(); ++i) out[i] *= factor * column_factors[i];
}

QuantizedTensor FoldedMatrix::stored() const {
  const auto bytes = std::make_shared<std::vector<std::byte>>();
  bytes->reserve(source_.values.size());
  std::vector<float> values(columns());
  for (int row = 0; row < rows(); ++row) {
    read_row(row, values);
    const std::vector<std::byte> narrow = narrowed(dtype(), values);
    bytes->insert(bytes->end(), narrow.begin(), narrow.end());
  }
  source_.drop_pages(0, rows());
  return {.origin = origin(),
          .dtype = dtype(),
          .rows = rows(),
          .columns = columns(),
          .values = *bytes,
          .buffer = bytes};
}

std::map<std::string, FoldedMatrix> apply_folds(DType dtype, const LayerSites& sites,
                                                const Folds& folds, TensorSet& layer) {
  Folder folder(dtype, layer);
  for (size_t i = 0; i < sites.sites.size(); ++i) {
    const std::vector<float>& divisors = folds.input_divisors[i];
    if (!divisors.empty()) fold_site(sites, sites.sites[i], divisors, folder);
  }
  if (sites.attention && !folds.key_divisors.empty()) {
    fold_keys(*sites.attention, folds.key_divisors, folder);
  }
  return std::move(folder.matrices);
}

}  // namespace octavo
