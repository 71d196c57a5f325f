// AWQ and GPTQ, as AutoAWQ, AutoGPTQ and GPTQModel write them.
#include <fmt/core.h>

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
  const char* key = settings.has("checkpoint_format") ? "checkpoint_format" : "format";
  const std::string format = lower_case(settings.text(key).value_or("gptq"));
  if (format != "gptq" && format != "gptq_v2") refuse_scheme(settings, key, "That layout of GPTQ");
  if (settings.text("pack_dtype").value_or("int32") != "int32") {
    refuse_scheme(settings, "pack_dtype", "That size of words");
  }
  Recipe recipe = {.dialect = Dialect::kGptq,
                   .schemes = {read_groups(settings, true)},
                   .packing = {.zero_points_are_one_less = format == "gptq"}};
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

}  // namespace octavo
