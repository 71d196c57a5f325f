#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <climits>
#include <random>

#include "checkpoint/generation_config.h"
#include "checkpoint/hub/http_client.h"
#include "checkpoint/hub/hub_source.h"
#include "checkpoint/quantization_config.h"
#include "model/architecture.h"
#include "support/input_error.h"
#include "support/temp_folder.h"

namespace octavo {
namespace {

using testing::AllOf;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;

struct Case {
  std::string json;
  std::string expected;
};

class Configs : public testing::Test {
 protected:
  // `fields` goes into a Qwen3 config, whose other values are defaults.
  Architecture model(const std::string& fields) {
    folder.write("config.json", R"({"model_type":"qwen3",)" + fields + "}");
    return read_architecture(*source);
  }

  QuantizationConfig quantization(const std::string& fields) {
    folder.write("config.json", R"({"quantization_config":{)" + fields + "}}");
    return read_quantization_config(*source);
  }

  TempFolder folder;
  std::unique_ptr<ModelSource> source = open_model_source(folder.path(), {});
};

TEST_F(Configs, ImpossibleValuesAreRefusedByField) {
  const std::vector<Case> cases = {
      {R"("model_type":"gpt2")", R"("gpt2". It needs LayerNorm)"},
      {R"("model_type":null)", "'model_type' is null"},
      {R"("architectures":["Qwen3ForSequenceClassification"])", "generate text"},
      {R"("hidden_size":0)", "'hidden_size' is 0"},
      {R"("hidden_size":null)", "'hidden_size' is null"},
      {R"("hidden_size":"64")", "'hidden_size' is \"64\""},
      {R"("hidden_size":64.5)", "whole number"},
      {R"("vocab_size":4294967360)", "'vocab_size' is 4294967360"},
      {R"("head_dim":63)", "must be even"},
      {R"("num_key_value_heads":5)", "must divide num_attention_heads"},
      {R"("model_type":"llama","hidden_size":100)", "'num_attention_heads' is missing"},
      {R"("vocab_size":2000000)", "vocab_size * hidden_size is 8192000000"},
      {R"("rms_norm_eps":-1)", "'rms_norm_eps'"},
      {R"("tie_word_embeddings":"false")", "true or false"},
      {R"("torch_dtype":"int8")", "'torch_dtype'"},
      {R"("hidden_act":"gelu")", "silu"},
      {R"("eos_token_id":[1,"2"])", "'eos_token_id'"},
      {R"("num_hidden_layers":1,"layer_types":["sliding_attention"])", "need a 'sliding_window'"},
      {R"("layer_types":["full_attention"])", "one entry a layer"},
      {R"("rope_theta":0)", "'rope_theta' is 0"},
      {R"("model_type":"qwen3_5","partial_rotary_factor":0.001)", "turns 0 values"},
      {R"("rope_scaling":"yarn")", "JSON object"},
      {R"("rope_scaling":{"type":"dynamic"})", "'rope_scaling.type'"},
      {R"("rope_scaling":{"type":"linear"})", "'rope_scaling.factor' is missing"},
      {R"("rope_parameters":{"rope_type":"yarn","factor":2,"truncate":false})", "truncat"},
      {R"("rope_parameters":{"full_attention":{"rope_theta":5}})", "by layer type"},
      {R"("rope_scaling":{"rope_type":"llama3","factor":8,"low_freq_factor":4,"high_freq_factor":4})",
       "greater than low_freq_factor"},
  };
  for (const Case& each : cases) {
    EXPECT_THAT(input_error_of([&] { model(each.json); }),
                AllOf(HasSubstr("config.json: "), HasSubstr(each.expected)));
  }
}

TEST_F(Configs, NoAcceptedSizesOverflowAnInt) {
  std::mt19937 random(3);
  const auto power = [&](int most) { return int64_t{2} << random() % most; };
  int accepted = 0;
  for (int trial = 0; trial < 2000; ++trial) {
    const std::string fields = fmt::format(
        R"("vocab_size":{},"hidden_size":{},"intermediate_size":{},"num_attention_heads":{},)"
        R"("num_key_value_heads":{},"head_dim":{},"max_position_embeddings":{})",
        power(23), power(18), power(19), power(12), power(11), power(12), power(26));
    try {
      const Architecture config = model(fields);
      const int64_t head_dim = config.attention().head_dim;
      const int64_t rows =
          std::max({(config.attention().heads + 2 * config.attention().kv_heads) * head_dim,
                    int64_t{2} * config.intermediate_size, int64_t{config.vocab_size}});
      ASSERT_LE(rows * config.hidden_size, INT_MAX) << fields;
      ASSERT_LE(head_dim * config.max_position_embeddings, INT_MAX) << fields;
      ++accepted;
    } catch (const InputError& error) {
      ASSERT_THAT(error.what(), HasSubstr("config.json: "));
    }
  }
  EXPECT_GT(accepted, 100);
}

TEST_F(Configs, TheLargestLlamaFits) {
  EXPECT_EQ(model(R"("model_type":"llama","vocab_size":128256,"hidden_size":16384,)"
                  R"("intermediate_size":53248,"num_hidden_layers":126,"num_attention_heads":128,)"
                  R"("num_key_value_heads":8,"max_position_embeddings":131072)")
                .attention()
                .head_dim,
            128);
}

TEST_F(Configs, ScalingExtendsTheContext) {
  const auto context = [&](const std::string& scaling) {
    return model(R"("max_position_embeddings":40960,"rope_scaling":{)" + scaling + "}")
        .max_position_embeddings;
  };
  EXPECT_EQ(context(R"("type":"linear","factor":2)"), 81920);
  EXPECT_EQ(context(R"("type":"yarn","factor":4,"original_max_position_embeddings":32768)"),
            131072);
  EXPECT_EQ(context(R"("type":"llama3","factor":8,"low_freq_factor":1,"high_freq_factor":4)"),
            40960);
}

TEST_F(Configs, StopTokensThatCannotOccurAreDropped) {
  EXPECT_THAT(model(R"("vocab_size":10,"eos_token_id":[-1,9,10])").eos_token_ids, ElementsAre(9));
}

TEST_F(Configs, GenerationDefaultsAreOptionalAndChecked) {
  EXPECT_THAT(read_generation_config(*source).eos_token_ids, IsEmpty());
  for (const std::string field : {R"("top_p":0)", R"("temperature":-1)", R"("top_k":1.5)",
                                  R"("repetition_penalty":0)", R"("max_new_tokens":0)"}) {
    folder.write("generation_config.json", "{" + field + "}");
    EXPECT_THAT(input_error_of([&] { read_generation_config(*source); }),
                HasSubstr("generation_config.json: '" + field.substr(1, 5)));
  }
}

std::string quark(const std::string& weight, const std::string& more = "") {
  return R"("quant_method":"quark","global_quant_config":{"weight":)" + weight + "}" + more;
}

std::string compressed(const std::string& weights, const std::string& more = "") {
  return R"("quant_method":"compressed-tensors","config_groups":{"g":{"weights":{)" + weights +
         "}}}" + more;
}

constexpr const char* kFp8Spec = R"({"dtype":"fp8_e4m3","qscheme":"per_tensor"})";

TEST_F(Configs, OtherSchemesAreRefusedByName) {
  const std::vector<Case> cases = {
      {R"("quant_method":"awq","version":"gemv")", "AWQ"},
      {R"("quant_method":"gptq","format":"marlin")", "GPTQ"},
      {R"("quant_method":"mxfp4")", "MXFP4"},
      {R"("quant_method":"bitsandbytes")", "bitsandbytes"},
      {R"("bits":4,"group_size":64)", "'quantization_config.bits' is 4"},
      {quark(R"({"dtype":"uint4"})"), "4-bit"},
      {quark(R"({"dtype":"fp8_e5m2"})"), "fp8_e5m2"},
      {quark(R"({"dtype":"fp8_e4m3","scale_format":"e8m0"})"), "MXFP8"},
      {quark(R"([{"dtype":"fp8_e4m3"},{"dtype":"int4"}])"), "stages"},
      {quark(R"({"dtype":"int8","qscheme":"per_group"})"), "per_group"},
      {quark(R"({"dtype":"int8","qscheme":"per_channel","ch_axis":1})"), "input channel"},
      {quark(R"({"dtype":"int8","qscheme":"per_tensor","symmetric":false})"), "Asymmetric"},
      {quark(kFp8Spec, R"(,"export":{"weight_format":"fake_quantized"})"), "fake_quantized"},
      {quark(kFp8Spec, R"(,"algo_config":[{"name":"rotation","r4":true}])"), "rotation"},
      {quark(kFp8Spec, R"(,"algo_config":{"name":"quarot","online_had":true})"), "rotation"},
      {quark(kFp8Spec, R"(,"layer_quant_config":{"*up_proj":{"weight":{"dtype":"fp4"}}})"),
       "*up_proj.weight.dtype"},
      {quark(kFp8Spec, R"(,"layer_quant_config":{"*k_proj":{"output_tensors":{"dtype":"int8"}}})"),
       "KV cache"},
      {R"("quant_method":"quark")", "global_quant_config"},
      {compressed(R"("num_bits":4)"), "4-bit"},
      {compressed(R"("strategy":"group")"), "group"},
      {compressed(R"("symmetric":false)"), "Asymmetric"},
      {compressed(R"("strategy":"block","block_structure":[0,128])"), "block_structure"},
      {compressed("", R"(,"format":"marlin-24")"), "marlin-24"},
      {compressed("", R"(,"format":"mxfp8-quantized")"), "mxfp8"},
      {compressed("", R"(,"transform_config":{"config_groups":{}})"), "rotation"},
      {compressed("", R"(,"sparsity_config":{"format":"sparse-24-bitmask"})"), "Sparse"},
      {compressed("", R"(,"kv_cache_scheme":{"type":"int","num_bits":8})"), "KV cache"},
      {compressed(R"("strategy":"block","block_structure":[64,64]}},"h":{"weights":{)"
                  R"("strategy":"block","block_structure":[128,128])"),
       "mix of block sizes"},
      {R"("quant_method":"fp8","fmt":"e5m2")", "e5m2"},
      {R"("quant_method":"fp8","weight_block_size":[128])", "two sizes"},
      {R"("quant_method":"modelopt","quant_algo":"NVFP4")", "NVFP4"},
      {R"("quant_algo":"FP8","kv_cache_quant_algo":"NVFP4")", "KV cache"},
  };
  for (const Case& each : cases) {
    EXPECT_THAT(input_error_of([&] { quantization(each.json); }),
                AllOf(HasSubstr("config.json: "), HasSubstr(each.expected)));
  }
}

TEST_F(Configs, RarerSpellingsAreUnderstood) {
  const std::vector<Case> cases = {
      {quark(R"({"dtype":"fp8_e4m3","qscheme":"per_block","block_size":[128,64]})",
             R"(,"layer_type_quant_config":null,"algo_config":{"name":"rotation","r4":false})"),
       "FP8 weights in 128x64 blocks, unquantized activations"},
      {compressed(R"("strategy":"channel")", R"(,"sparsity_config":{"format":"dense"})"),
       "INT8 weights per channel, unquantized activations"},
      {R"("quant_method":"compressed-tensors","kv_cache_scheme":{"type":"float"})",
       "unquantized weights, FP8 KV cache"},
      {R"("quant_algo":"FP8","kv_cache_scheme":{"type":"float","num_bits":8})",
       "FP8 weights per tensor, static activations, FP8 KV cache"},
      {R"("quant_method":"modelopt","quant_algo":"FP8_PER_CHANNEL_PER_TOKEN")",
       "FP8 weights per channel, dynamic activations"},
      {R"("quant_method":"modelopt","quant_algo":"FP8_PB_WO")",
       "FP8 weights in 128x128 blocks, unquantized activations"},
  };
  for (const Case& each : cases) EXPECT_EQ(quantization(each.json).description, each.expected);
}

TEST_F(Configs, QuantizationIsLookedForInOrder) {
  const auto dialect_of = [&](const std::string& config) {
    folder.write("config.json", config);
    return read_quantization_config(*source).dialect;
  };
  EXPECT_EQ(dialect_of(R"({"quantization_config":null})"), Dialect::kNone);
  folder.write("hf_quant_config.json", R"({"quantization":{"quant_algo":"FP8"}})");
  EXPECT_EQ(dialect_of("{}"), Dialect::kModelOpt);
  const std::string old = R"("compression_config":{)" + compressed("") + "}";
  EXPECT_EQ(dialect_of("{" + old + "}"), Dialect::kCompressedTensors);
  EXPECT_EQ(
      dialect_of("{" + old + R"(,"text_config":{"quantization_config":{"quant_method":"fp8"}}})"),
      Dialect::kFp8);
}

TEST(HubNames, OnlyPlainIdsReachUrlsAndPaths) {
  for (const char* id : {"gpt2", "Qwen/Qwen3-0.6B", "a_b/c.d-e"}) EXPECT_TRUE(is_hub_id(id)) << id;
  for (const char* id : {"", "/a", "a/", "./a", "../a", "a/b/c", "a--b/c", "a/b..c", "a/b?c", "a b",
                         "~/a", "a/b\n"}) {
    EXPECT_FALSE(is_hub_id(id)) << id;
  }
}

TEST(HubNames, AnOriginIsTheSchemeHostAndPortAlone) {
  EXPECT_EQ(origin_of("https://user:secret@hub.test:443/a?signature=1"), "https://hub.test");
  EXPECT_EQ(origin_of("https://hub.test@other.test/"), "https://other.test");
  EXPECT_EQ(origin_of("http://hub.test:81"), "http://hub.test:81");
  EXPECT_EQ(origin_of("ftp://hub.test/a"), "");
  EXPECT_EQ(origin_of("hub.test"), "");
}

}  // namespace
}  // namespace octavo
