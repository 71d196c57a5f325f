// AWQ and GPTQ, as AutoAWQ, AutoGPTQ, GPTQModel and AutoRound write them.
#include <fmt/core.h>

#include <algorithm>

#include "base/strings.h"
#include "checkpoint/dialects/dialects.h"

namespace octavo {
namespace {

LayerScheme read_groups(const Settings& settings, bool may_have_8_bits) {
  const int bits = settings.integer("bits", 1, 64).value_or(4);
  if (bits != 4 && (bits != 8 || !may_have_8_bits)) {
    refuse_scheme(settings, "bits", fmt::format("{}-bit quantization", bits));
  }
  const int size = settings.integer("group_size", -1, kMaxBlockSide).value_or(128);
  return {.dtype = bits == 4 ? DType::kInt4 : DType::kInt8,
          .per_channel = size <= 0,
          .group_columns = std::max(size, 0)};
}

const char* format_key(const Settings& settings) {
  return settings.has("checkpoint_format") ? "checkpoint_format" : "format";
}

bool is_by_gptqmodel(const Settings& settings) {
  return settings.is_object("meta") &&
         std::ranges::any_of(settings.object("meta")->texts("quantizer"),
                             [](const std::string& tool) { return tool.starts_with("gptqmodel"); });
}

}  // namespace

Recipe read_awq(const Settings& settings) {
  for (const char* key : {"version", "format"}) {
    if (lower_case(settings.text(key).value_or("gemm")) == "gemm") continue;
    refuse_scheme(settings, key, "Another layout of AWQ than GEMM");
  }
  const LayerScheme scheme = read_groups(settings, false);
  // Those from `backend` on choose another program's kernels.
  check_keys(settings,
             "quant_method zero_point modules_to_not_convert backend do_fuse fuse_max_seq_len "
             "modules_to_fuse exllama_config");
  return {.dialect = Dialect::kAwq, .schemes = {scheme}, .packing = {.interleaves = true}};
}

Recipe read_gptq(const Settings& settings) {
  const char* key = format_key(settings);
  const std::string format = lower_case(settings.text(key).value_or("gptq"));
  if (format != "gptq" && format != "gptq_v2") refuse_scheme(settings, key, "That layout of GPTQ");
  if (settings.text("pack_dtype").value_or("int32") != "int32") {
    refuse_scheme(settings, "pack_dtype", "That size of words");
  }
  Recipe recipe = {.dialect = Dialect::kGptq,
                   .schemes = {read_groups(settings, true)},
                   .packing = {.zero_points_are_one_less = format == "gptq",
                               .zero_points_borrow = is_by_gptqmodel(settings)}};
  // Other sizes for some layers.
  for (const Settings& own : settings.named_objects("dynamic")) {
    if (own.has("group_size")) recipe.add(read_groups(own, true), own, "group_size");
  }
  constexpr UnbuiltKey kUnbuilt[] = {{"is_marlin_format", "Marlin's layout", "[false]"},
                                     {"adapter", "A low-rank correction"},
                                     {"rotation", "A rotation at run time"}};
  // The tensors show the first four. The others steered the tool, or choose its kernels.
  check_keys(settings,
             "quant_method format sym desc_act lm_head meta damp_percent true_sequential "
             "static_groups act_group_aware model_name_or_path model_file_base_name dataset "
             "tokenizer batch_size pad_token_id model_seqlen block_name_to_quantize "
             "module_name_preceding_first_block modules_in_block_to_quantize cache_block_outputs "
             "use_cuda_fp16 use_exllama disable_exllama exllama_config max_input_length backend",
             kUnbuilt);
  return recipe;
}

void check_gptq_file(const Settings& file, const Recipe& recipe) {
  const char* key = format_key(file);
  const std::optional<std::string> format = file.text(key);
  if (!format || (lower_case(*format) == "gptq") == recipe.packing.zero_points_are_one_less) return;
  file.refuse(key,
              "config.json implies another layout. Put the true one into its "
              "'quantization_config' too, as 'checkpoint_format'.");
}

Recipe read_auto_round(const Settings& settings) {
  constexpr UnbuiltKey kUnbuilt[] = {{"data_type", "That number format", R"(["int"])"},
                                     {"act_bits", "Rounding activations", "[16, 32]"}};
  if (settings.text("packing_format") != "auto_round:auto_gptq")
    settings.refuse("packing_format", "Export it with AutoRound's format auto_gptq or auto_awq.");
  Recipe recipe = {.dialect = Dialect::kGptq,
                   .schemes = {read_groups(settings, true)},
                   .packing = {.zero_points_are_one_less = true}};
  for (const Settings& own : settings.named_objects("extra_config")) {
    if (own.has("group_size") && own.integer("bits", 1, 64) < 16)
      recipe.add(read_groups(own, true), own, "group_size");
  }
  check_keys(settings,
             "quant_method sym autoround_version block_name_to_quantize amp batch_size iters lr "
             "minmax_lr nsamples seqlen enable_quanted_input enable_minmax_tuning dataset "
             "gradient_accumulate_steps low_gpu_mem_usage scale_dtype to_quant_block_names",
             kUnbuilt);
  return recipe;
}

}  // namespace octavo
