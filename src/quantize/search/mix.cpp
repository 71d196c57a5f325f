#include "quantize/search/mix.h"

#include <algorithm>
#include <numeric>

#include "base/strings.h"
#include "quantize/rounding/sites.h"
#include "quantize/rounding/tensor_set.h"

namespace octavo {
namespace {

std::optional<LayerScheme> scheme_of(Form form, int common_columns) {
  if (form == k8Bits) {
    if (common_columns % 4 != 0) return std::nullopt;
    return LayerScheme{.dtype = DType::kInt8, .per_channel = true, .is_packed = true};
  }
  for (const int size : form == kCoarse4Bits ? std::vector{128, 64} : std::vector{32}) {
    if (common_columns % size != 0) continue;
    return LayerScheme{.dtype = DType::kInt4, .group_columns = size, .is_packed = true};
  }
  return std::nullopt;
}

MixGroup make_group(const Architecture& architecture, const TensorSet& tensors, int layer,
                    const std::vector<std::string>& modules) {
  MixGroup group = {.layer = layer, .modules = modules};
  const ExpertsLayout* experts = architecture.layers[layer].find_experts();
  if (experts != nullptr && experts->expert(0).gate == modules.front()) {
    group.experts = experts->each.gate.substr(0, experts->each.gate.find(".{}"));
  }
  int common_columns = 0;
  for (const std::string& module : modules) {
    common_columns = std::gcd(common_columns, tensors.matrices.at(module).columns);
  }
  for (int form = 0; form < kRoundedForms; ++form) {
    group.schemes[form] = scheme_of(static_cast<Form>(form), common_columns);
  }
  for (const std::string& module : modules) {
    const QuantizedTensor& matrix = tensors.matrices.at(module);
    const uint64_t weights = static_cast<uint64_t>(matrix.rows) * matrix.columns;
    group.bytes[kUnquantized] += bytes_of(matrix.dtype, weights);
    for (int form = 0; form < kRoundedForms; ++form) {
      const std::optional<LayerScheme>& scheme = group.schemes[form];
      if (!scheme) continue;
      const uint64_t scales = scheme->per_channel ? matrix.rows : weights / scheme->group_columns;
      group.bytes[form] += bytes_of(scheme->dtype, weights) + bytes_of(architecture.dtype, scales);
    }
  }
  return group;
}

// What a checkpoint takes for the tensors that it is shown, each once.
class ByteCount {
 public:
  void add(const TensorSet& tensors) {
    for (const auto& [name, matrix] : tensors.matrices) {
      // Packed, it has a shape and scales.
      add(name, bytes_of(matrix.dtype, static_cast<uint64_t>(matrix.rows) * matrix.columns), 3);
    }
    for (const auto& [name, values] : tensors.vectors) add(name, sizeof(float) * values.size());
    for (const auto& [name, each] : tensors.convolutions)
      add(name, sizeof(float) * each.values.size());
  }
  void add(const std::string& name, uint64_t size_bytes, int tensors = 1) {
    if (!names_.insert(name).second) return;
    bytes_ += size_bytes;
    tensors_ += tensors;
  }

  // With the shards' headers, their index, the config's lists and the card.
  uint64_t total() const {
    constexpr uint64_t kNameBytes = 300;
    constexpr uint64_t kTextBytes = 64 << 10;
    return bytes_ + ShardWriter::most_header_bytes(bytes_, tensors_) + kNameBytes * tensors_ +
           kTextBytes;
  }

 private:
  std::set<std::string> names_;
  uint64_t bytes_ = 0;
  uint64_t tensors_ = 0;
};

}  // namespace

std::string MixGroup::describe(Form form) const {
  if (form == kUnquantized) return "unquantized";
  if (form == k8Bits) return "8 bits";
  return fmt::format("4 bits in groups of {}", schemes[form]->group_columns);
}

MixChoices::MixChoices(const Architecture& architecture, WeightReader& weights,
                       const OutputPlan& output, uint64_t side_bytes) {
  ByteCount all;
  all.add(TensorSet(architecture, weights, {.embedding = true, .head = true}));
  for (const auto& [name, tensor] : output.copied) all.add(name, tensor.bytes.size());
  for (int layer = 0; layer < architecture.layer_count(); ++layer) {
    const TensorSet tensors(architecture, weights, {.first_layer = layer, .layers = 1});
    all.add(tensors);
    const LayerSites sites(architecture.layers[layer]);
    for (const std::vector<std::string>& modules : sites.groups) {
      if (output.excluded.contains(modules.front()) || !sites.quantizes(modules.front())) continue;
      groups.push_back(make_group(architecture, tensors, layer, modules));
    }
  }
  other_bytes_ = all.total() + side_bytes;
  for (const MixGroup& group : groups) other_bytes_ -= group.bytes[kUnquantized];
}

uint64_t MixChoices::bytes_of(const Mix& mix) const {
  uint64_t total = other_bytes_;
  for (size_t i = 0; i < groups.size(); ++i) total += groups[i].bytes[mix[i]];
  return total;
}

double MixChoices::loss_of(const Mix& mix) const {
  double total = 0;
  for (size_t i = 0; i < groups.size(); ++i) total += groups[i].losses[mix[i]];
  return total;
}

Mix MixChoices::smallest() const {
  Mix mix;
  for (const MixGroup& group : groups) {
    int form = 0;
    while (!group.has(form)) ++form;
    mix.push_back(static_cast<Form>(form));
  }
  return mix;
}

std::vector<MixChoices::Upgrade> MixChoices::upgrades() const {
  std::vector<std::pair<double, Upgrade>> ranked;
  const Mix start = smallest();
  for (size_t index = 0; index < groups.size(); ++index) {
    const MixGroup& group = groups[index];
    // From each form to the one that gains most for its bytes, so that the gains only fall.
    for (Form from = start[index]; from != kUnquantized; from = ranked.back().second.form) {
      std::pair<double, Upgrade> best = {-INFINITY, {index, kUnquantized}};
      for (int form = from + 1; form <= kUnquantized; ++form) {
        if (!group.has(form)) continue;
        const double gain = (group.losses[from] - group.losses[form]) /
                            static_cast<double>(group.bytes[form] - group.bytes[from]);
        if (gain > best.first) best = {gain, {index, static_cast<Form>(form)}};
      }
      ranked.push_back(best);
    }
  }
  std::ranges::stable_sort(ranked, std::greater(), &std::pair<double, Upgrade>::first);
  // With nothing quantized, it would be no such checkpoint.
  if (!ranked.empty()) ranked.pop_back();
  std::vector<Upgrade> all(ranked.size());
  std::ranges::transform(ranked, all.begin(), &std::pair<double, Upgrade>::second);
  return all;
}

Mix MixChoices::best_within(uint64_t size_bytes) const {
  Mix mix = smallest();
  uint64_t used_bytes = bytes_of(mix);
  for (const auto& [index, form] : upgrades()) {
    const uint64_t more = groups[index].bytes[form] - groups[index].bytes[mix[index]];
    if (form <= mix[index] || used_bytes + more > size_bytes) continue;
    used_bytes += more;
    mix[index] = form;
  }
  return mix;
}

Mix MixChoices::smallest_losing(double loss) const {
  Mix mix = smallest();
  double expected = loss_of(mix);
  for (const auto& [index, form] : upgrades()) {
    if (expected <= loss && loss > 0) break;
    if (form <= mix[index]) continue;
    expected -= groups[index].losses[mix[index]] - groups[index].losses[form];
    mix[index] = form;
  }
  return mix;
}

CheckpointFormat MixChoices::format_of(const Mix& mix, CheckpointFormat format) const {
  for (size_t i = 0; i < groups.size(); ++i) {
    const MixGroup& group = groups[i];
    if (mix[i] == kUnquantized) {
      for (const std::string& module : group.modules) list_unquantized(module, format);
      continue;
    }
    const LayerScheme& scheme = *group.schemes[mix[i]];
    auto own = std::ranges::find(format.mixed, scheme, &SchemeTargets::scheme);
    if (own == format.mixed.end()) own = format.mixed.insert(own, {scheme});
    if (group.experts.empty()) {
      for (const std::string& module : group.modules)
        add_names_of(module, format.names, own->targets);
      continue;
    }
    // Engines differ in what comes before the layers, and in what they call an expert's matrices.
    own->targets.push_back(fmt::format(
        "re:.*{}.*", regex_of_text(group.experts.substr(group.experts.find("layers.")) + '.')));
  }
  return format;
}

}  // namespace octavo
