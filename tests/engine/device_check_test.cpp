#include <gmock/gmock.h>

#include <numeric>

#include "engine/launch_recorder.h"
#include "engine/tiny_model.h"
#include "loader/model_plan.h"
#include "model/model.h"

namespace octavo {
namespace {

// A prompt, a few tokens at once and then one, each sampled in every way that a request can ask.
void serve_on(const std::shared_ptr<gpu::Device>& device, const EngineOptions& options) {
  const ModelPlan plan = plan_model(options);
  const auto backend = make_gpu_backend(device, plan.numerics, 1);
  const auto weights = open_planned_weights(plan, LoadFormat::kDummy);
  const Model model(plan.report.architecture, *weights, *backend);
  const std::vector<PageId> pages(kTinyContext / kPageTokens);
  model.allocate_caches(*backend, 1, 1);
  backend->allocate_state(model.state_shape(), 1);
  Scratch scratch = model.make_scratch(*backend, kTinyContext);
  const SamplingParams params = {.top_p = 0.9F, .repetition_penalty = 1.1F};
  int position = 0;
  for (const int count : {200, 6, 1}) {
    const std::vector<TokenId> tokens(count);
    Batch batch;
    batch.add_span(tokens, position, pages, SlotId{});
    position += count;
    model.forward(*backend, batch, scratch);
    std::vector<int32_t> rows(std::min(count, kMaxLogitRows));
    std::iota(rows.begin(), rows.end(), 0);
    model.compute_logits(*backend, rows, scratch);
    const SampleRow row = {.params = &params, .history = tokens, .top_logprobs = 2};
    SampleResult result;
    backend->sample(*scratch.logits, {&row, 1}, {&result, 1});
  }
}

std::vector<EngineOptions> in_every_format(const EngineOptions& plain) {
  std::vector<EngineOptions> all;
  for (const char* stored : {"bfloat16", "float16", "float32"}) {
    for (const char* quantization : {"", "int8"}) {
      all.push_back(plain);
      all.back().hf_overrides =
          JsonObject::parse(fmt::format(R"({{"torch_dtype": "{}"}})", stored));
      all.back().quantization = quantization;
    }
  }
  all.emplace_back(plain).dtype = DType::kFloat32;
  all.emplace_back(plain).kv_cache_dtype = DType::kFloat8;
  all.emplace_back(plain).hf_overrides =
      JsonObject::parse(R"({"quantization_config": {"quant_method": "awq"}})");
  for (const bool checkpoint_numerics : {false, true}) {
    all.push_back(plain);
    all.back().hf_overrides =
        JsonObject::parse(R"({"quantization_config": {"quant_method": "fp8"}})");
    all.back().checkpoint_numerics = checkpoint_numerics;
  }
  return all;
}

TEST(DeviceCheck, LaunchesEveryKernelThatAModelDoesInEachOfItsFormats) {
  const auto by_check = std::make_shared<LaunchRecorder>();
  compare_with_reference(backends_on(by_check));
  const auto by_models = std::make_shared<LaunchRecorder>();
  for (const std::string_view family : {kTinyDense, kTinyHybrid, kTinyWindows, kTinySparse}) {
    const TinyModel model(family);
    for (const EngineOptions& options : in_every_format(model.options())) {
      serve_on(by_models, options);
    }
  }
  EXPECT_THAT(by_models->variants, testing::IsSubsetOf(by_check->variants));
  // So a new kernel fails here until both the check and these models reach it.
  for (const gpu::KernelInfo& kernel : gpu::kKernels) {
    EXPECT_TRUE(by_models->names.contains(kernel.name)) << kernel.name;
  }
}

// Its layers and heads. Widths that need no padding choose no kernel, up to its widest, 4,096.
TEST(Launches, OfOneTokenOfQwen35BAreAtMost250WithOneWait) {
  const TinyModel tiny(R"("model_type": "qwen3_5_moe_text", "num_hidden_layers": 40,
      "linear_num_key_heads": 16, "linear_num_value_heads": 32, "linear_key_head_dim": 8,
      "linear_value_head_dim": 128, "num_experts": 16, "num_experts_per_tok": 8,
      "moe_intermediate_size": 8, "shared_expert_intermediate_size": 8)");
  EngineOptions options = tiny.options();
  options.quantization = "int8";
  options.hf_overrides = JsonObject::parse(
      R"({"hidden_size": 128, "num_attention_heads": 16, "num_key_value_heads": 2, "head_dim": 256})");
  const ModelPlan plan = plan_model(options);
  const auto device = std::make_shared<LaunchRecorder>();
  const auto backend = make_gpu_backend(device, plan.numerics, 1);
  const Model model(plan.report.architecture, *open_planned_weights(plan, LoadFormat::kDummy),
                    *backend);
  model.allocate_caches(*backend, 1, 1);
  backend->allocate_state(model.state_shape(), 1);
  Scratch scratch = model.make_scratch(*backend, 1);
  const std::vector<TokenId> tokens(4096);
  const SamplingParams params = {.top_p = 0.9F, .repetition_penalty = 1.1F};
  const SampleRow row = {.params = &params, .history = tokens, .top_logprobs = 2};
  const auto step = [&](int position) {
    device->launch_count = device->waits = 0;
    Batch batch;
    batch.add_part(tokens, position, 1, std::vector<PageId>(tokens.size() / kPageTokens), SlotId{});
    model.forward(*backend, batch, scratch);
    model.compute_logits(*backend, std::array{0}, scratch);
    SampleResult result;
    backend->sample(*scratch.logits, {&row, 1}, {&result, 1});
  };
  // Working memory grows in this one, which keeps two launches apart.
  step(4095);
  for (const int position : {1, 512, 4095}) {
    step(position);
    EXPECT_THAT(device->launch_count, testing::AllOf(testing::Gt(40U), testing::Le(250U)));
    EXPECT_EQ(device->waits, 1);
  }
}

TEST(DeviceCheck, EveryProbeFailsOnADeviceThatComputesNothing) {
  const auto findings = compare_with_reference(backends_on(std::make_shared<LaunchRecorder>()));
  ASSERT_EQ(findings.size(), all_probes().size());
  for (const Finding& finding : findings) EXPECT_NE(finding.fault, "") << finding.probe;
}

}  // namespace
}  // namespace octavo
