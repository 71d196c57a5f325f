#include "quantize/output/output_plan.h"

#include <fnmatch.h>

#include <algorithm>
#include <set>

#include "base/log.h"
#include "loader/dry_run.h"
#include "model/model.h"
#include "quantize/rounding/sites.h"

namespace octavo {
namespace {

constexpr int kBlockSide = 128;

LayerScheme layer_scheme(Scheme scheme) {
  using enum InputScheme::Scale;
  switch (scheme) {
    case Scheme::kInt8:
      return {.dtype = DType::kInt8, .per_channel = true, .inputs = {kDynamic, DType::kInt8}};
    case Scheme::kFp8Dynamic:
      return {.per_channel = true, .inputs = {kDynamic}};
    case Scheme::kFp8Block:
      return {.block = BlockSize{kBlockSide, kBlockSide},
              .inputs = {.scale = kDynamic, .group_columns = kBlockSide}};
    case Scheme::kFp8:
    case Scheme::kFp8Kv:
      break;
  }
  return {.inputs = {kStatic}};
}

TensorMap find_copied(const Architecture& architecture, const TensorMap& tensors,
                      const TensorNames& names) {
  TensorMap copied;
  for (const auto& entry : tensors) {
    const auto holds = [&](const std::string& module) {
      return entry.first.starts_with(names.stored(module) + ".");
    };
    if (std::ranges::any_of(architecture.unused_modules, holds)) copied.insert(entry);
  }
  return copied;
}

std::vector<std::string> linear_modules(const Architecture& architecture, const TensorMap& copied) {
  std::vector<std::string> modules;
  for (const auto& [name, tensor] : copied) {
    if (name.ends_with(".weight") && tensor.shape.size() == 2)
      modules.push_back(without_weight(name));
  }
  // Engines know stacked experts by the names that they would have one by one.
  const auto& head = architecture.draft_head;
  const ExpertsLayout* experts = head ? head->layer.find_experts() : nullptr;
  if (experts == nullptr || !copied.contains(experts->stacked_down)) return modules;
  for (int index = 0; index < experts->count; ++index) {
    const MlpLayout expert = experts->expert(index);
    modules.insert(modules.end(), {expert.gate, expert.up, expert.down});
  }
  return modules;
}

std::vector<std::string> modules_outside_layers(const Architecture& architecture) {
  std::vector<std::string> modules = {architecture.head};
  if (const auto& inputs = architecture.layer_inputs) modules.push_back(inputs->projection);
  if (const auto& gates = architecture.final_gates)
    modules.insert(modules.end(), {gates->down, gates->up});
  return modules;
}

void add_stored_name(const std::string& name, const TensorNames& names,
                     std::vector<std::string>& to) {
  to.push_back(name);
  if (names.loaded(name) != name) to.push_back(names.loaded(name));
}

// A glob may spell a name as the checkpoint does, or as a text-only one would.
class Globs {
 public:
  Globs(const std::vector<std::string>& globs, const TensorNames& names)
      : globs_(globs), names_(names), unused_(globs.begin(), globs.end()) {}

  bool match(const std::string& module) {
    bool found = false;
    for (const std::string& glob : globs_) {
      if (!matches(glob, module) && !matches(glob, names_.stored(module))) continue;
      unused_.erase(glob);
      found = true;
    }
    return found;
  }

  void check_all_matched(const std::string& example) const {
    if (unused_.empty()) return;
    throw_input_error("--exclude '{}' matches no linear layer. Their names are like '{}'.",
                      *unused_.begin(), names_.stored(example));
  }

 private:
  static bool matches(const std::string& glob, const std::string& module) {
    return ::fnmatch(glob.c_str(), module.c_str(), 0) == 0;
  }

  const std::vector<std::string>& globs_;
  const TensorNames& names_;
  std::set<std::string> unused_;
};

// Returns whether a group had to be taken whole.
bool exclude_groups(const LayerSites& layer, Globs& globs, std::set<std::string>& excluded) {
  bool widened = false;
  for (const std::vector<std::string>& group : layer.groups) {
    const auto named = std::ranges::count_if(
        group, [&](const std::string& module) { return globs.match(module); });
    if (named > 0) excluded.insert(group.begin(), group.end());
    widened |= named > 0 && named < std::ssize(group);
  }
  return widened;
}

void choose_excluded(const Architecture& architecture, const QuantizeOptions& options,
                     OutputPlan& plan) {
  Globs globs(options.exclude, plan.format.names);
  for (const std::string& module : modules_outside_layers(architecture)) {
    globs.match(module);
    list_unquantized(module, plan.format);
  }
  for (const std::string& module : linear_modules(architecture, plan.copied)) {
    globs.match(module);
    add_stored_name(module, plan.format.names, plan.format.excluded);
  }

  bool widened = false;
  bool any_left = false;
  for (int index = 0; index < architecture.layer_count(); ++index) {
    const LayerSites layer(architecture.layers[index]);
    widened |= exclude_groups(layer, globs, plan.excluded);
    for (const std::string& module : layer.unquantized) list_unquantized(module, plan.format);
    for (const Site& site : layer.sites) {
      for (const std::string& gate : site.gates) list_unquantized(gate, plan.format);
      for (const std::string& module : site.modules) {
        const bool excluded = plan.excluded.contains(module);
        if (excluded) list_unquantized(module, plan.format);
        any_left |= !excluded;
        plan.has_experts |= site.routed;
        plan.has_quantized_experts |= site.routed && !excluded;
      }
    }
  }
  globs.check_all_matched(LayerSites(architecture.layers.front()).sites.back().modules.front());
  if (!any_left) {
    throw_input_error("--exclude matches every linear layer, which leaves nothing to quantize.");
  }
  if (widened) {
    log_warning(
        "Engines fuse layers that share an input, such as q, k and v, and all of a layer's routed "
        "experts, so --exclude takes each group whole.");
  }
}

// Transformers applies only these scales, and only on its way to stacking experts itself.
bool transformers_loads_experts(const OutputPlan& plan) {
  const CheckpointFormat& format = plan.format;
  return !plan.stacks_experts && format.dialect == Dialect::kCompressedTensors &&
         format.scheme.dtype == DType::kFloat8 && !format.scheme.block;
}

// It then drops their scales, and may go on without them.
bool transformers_misreads_experts(const OutputPlan& plan) {
  return plan.format.dialect == Dialect::kQuark ||
         (plan.stacks_experts && plan.format.scheme.dtype == DType::kFloat8);
}

// Quark has no blocks that end early.
bool needs_partial_blocks(const ModelReport& model, const QuantizeOptions& options) {
  struct Sides final : SizeCounter {
    using SizeCounter::SizeCounter;
    std::unique_ptr<LinearWeights> store_linear(const LinearSpec& spec) override {
      if (spec.role == LinearSpec::Role::kHead || spec.role == LinearSpec::Role::kGate)
        return nullptr;
      for (const QuantizedTensor& part : spec.parts)
        are_whole &= part.rows % kBlockSide == 0 && part.columns % kBlockSide == 0;
      return nullptr;
    }
    bool are_whole = true;
  };
  if (options.scheme != Scheme::kFp8Block) return false;
  ShapeReader shapes(model.architecture, model.quantization);
  Sides sides(Numerics{});
  const Model built(model.architecture, shapes, sides);
  return !sides.are_whole;
}

void check_cache_scales_load(const Architecture& architecture, const QuantizeOptions& options) {
  if (options.scheme != Scheme::kFp8Kv) return;
  std::set<int> head_sizes;
  for (const LayerLayout& layer : architecture.layers) {
    if (const AttentionLayout* own = layer.find_attention()) head_sizes.insert(own->head_dim);
  }
  const bool is_sparse = architecture.attention().key_choice.has_value();
  if (head_sizes.size() < 2 && !is_sparse) return;
  throw_input_error(
      "Transformers cannot load scales for the cache of this model, {}. Use --scheme fp8: with "
      "--kv-cache-dtype fp8, Octavo then measures the scales as it runs.",
      is_sparse ? "whose attention is sparse" : "whose layers have heads of different sizes");
}

// Transformers drops the scales of Quark's experts, and goes on without them.
Dialect choose_dialect(const Architecture& architecture, const QuantizeOptions& options,
                       bool has_partial_blocks) {
  // Quark has a cache's scales on the outputs of k_proj and v_proj.
  const bool lacks_scales = options.scheme == Scheme::kFp8Kv &&
                            std::ranges::any_of(architecture.layers, [](const LayerLayout& layer) {
                              const AttentionLayout* own = layer.find_attention();
                              return own != nullptr && (own->is_fused() || own->norms_span_heads ||
                                                        own->value_norm_epsilon);
                            });
  if (lacks_scales && options.format == Dialect::kQuark) {
    throw_input_error(
        "Quark's format has no place for the scales of this model's cache. Leave --format out.");
  }
  const bool suits_quark = architecture.experts().count == 0 && !lacks_scales &&
                           !has_partial_blocks && !options.has_budget();
  return options.format.value_or(suits_quark ? Dialect::kQuark : Dialect::kCompressedTensors);
}

}  // namespace

// Transformers drops "language_model." when it loads only the text part, so both names are listed.
void add_names_of(const std::string& module, const TensorNames& names,
                  std::vector<std::string>& to) {
  add_stored_name(names.stored(module), names, to);
  if (to.back() != module) to.push_back(module);
}

void list_unquantized(const std::string& module, CheckpointFormat& format) {
  add_names_of(module, format.names, format.excluded);
}

Scheme usual_scheme(const Architecture& architecture) {
  // Transformers loads no scheme of experts that stay stacked.
  const ExpertsLayout& experts = architecture.experts();
  return experts.count > 0 && !experts.always_stacked ? Scheme::kFp8Dynamic : Scheme::kInt8;
}

bool loads_in_transformers(const OutputPlan& plan) {
  if (plan.has_partial_blocks && plan.format.dialect == Dialect::kQuark) return false;
  // With compressed-tensors it looks for the scales of all that it stacks, even of excluded
  // experts.
  const bool seeks_scales =
      plan.has_experts && !plan.stacks_experts && plan.format.dialect != Dialect::kQuark;
  return !(plan.has_quantized_experts || seeks_scales) || transformers_loads_experts(plan);
}

std::string describe_loaders(const OutputPlan& plan) {
  const bool is_quark = plan.format.dialect == Dialect::kQuark;
  if (loads_in_transformers(plan)) {
    return fmt::format("It loads in Octavo, and in Transformers with `{}` installed.",
                       is_quark ? "amd-quark" : "compressed-tensors");
  }
  if (!plan.has_experts) {
    return "It loads in Octavo, but not in Transformers, since Quark needs matrices of whole "
           "blocks. For Transformers, quantize in the default format.";
  }
  // It finds no tensor under the stack's name, and makes one up.
  const bool skips_experts = plan.stacks_experts && plan.format.scheme.is_packed;
  return fmt::format(
      "It loads in Octavo, but not in Transformers 5.27, {}{}. For Transformers, quantize with {} "
      "in the default format.",
      skips_experts ? "whose `from_pretrained` leaves these experts out, and computes garbage"
      : transformers_misreads_experts(plan) ? "whose `from_pretrained` drops the scales of these "
                                              "experts, and fails or computes garbage"
                                            : "which stops with an error at experts of this scheme",
      is_quark && !plan.stacks_experts ? "; Quark's own `import_model_from_safetensors` reads them"
                                       : "",
      plan.stacks_experts ? "`--exclude '*.experts.*'`" : "`--scheme fp8-dynamic`");
}

OutputPlan plan_output(const ModelPlan& model, LoadFormat load_format,
                       const QuantizeOptions& options) {
  const Architecture& architecture = model.report.architecture;
  check_cache_scales_load(architecture, options);
  const bool has_partial_blocks = needs_partial_blocks(model.report, options);
  OutputPlan plan = {
      .format = {.dialect = choose_dialect(architecture, options, has_partial_blocks),
                 .scheme = options.scheme ? layer_scheme(*options.scheme)
                                          : LayerScheme{.dtype = DType::kInt4, .is_packed = true},
                 .fp8_kv_cache = options.scheme == Scheme::kFp8Kv,
                 .float_dtype = architecture.dtype},
      .stacks_experts = architecture.experts().always_stacked,
      .has_partial_blocks = has_partial_blocks};
  // With any other family, a mistyped glob is found before the download.
  if (!architecture.unused_modules.empty() && load_format != LoadFormat::kDummy) {
    const TensorMap tensors = read_checkpoint(*model.source).tensors;
    plan.format.names = TensorNames(tensors);
    plan.copied = find_copied(architecture, tensors, plan.format.names);
  }
  choose_excluded(architecture, options, plan);
  if (loads_in_transformers(plan)) return plan;
  if (!options.format && transformers_misreads_experts(plan)) {
    throw_input_error(
        "Transformers would load this model's experts in FP8 without their scales, and compute "
        "garbage. Use --scheme int8, or add --exclude '*.experts.*'. To write it anyway, name a "
        "--format.");
  }
  log_warning("About the checkpoint that will be written: {}", describe_loaders(plan));
  return plan;
}

}  // namespace octavo
