// The host's side of CUDA, against mock/libcuda.cpp. None of this runs on a card.
#include <gmock/gmock.h>

#include <cstdlib>

#include "backend/gpu/cuda/twins.h"
#include "backend/ref/ref_backend.h"
#include "device/gpu.h"
#include "engine/launch_recorder.h"
#include "engine/tiny_model.h"
#include "loader/model_plan.h"
#include "support/input_error.h"

extern "C" int mock_cuda_live_objects();
extern "C" bool mock_cuda_has_launched(const char* kernel);

namespace octavo {
namespace {

using gpu::FastPath;
using testing::ElementsAre;
using testing::HasSubstr;

class Driver : public testing::Test {
 protected:
  Driver() { options_.device = Device::kCuda; }
  ~Driver() override {
    for (const char* name : variables_) ::unsetenv(name);
    EXPECT_EQ(mock_cuda_live_objects(), objects_before_);
  }

  void set(const char* name, const std::string& value) {
    ::setenv(variables_.emplace_back(name), value.c_str(), 1);
  }

  // What the start-up comparison turned on, and what it found wrong, with a "!" before it.
  std::vector<std::string> verdicts() {
    const Processor processor(options_);
    const auto& device = static_cast<gpu::CudaDevice&>(*processor.gpu()->open());
    std::vector<std::string> names;
    for (const Verdict& verdict : processor.gpu()->check().verdicts) {
      EXPECT_EQ(device.is_enabled(verdict.path), verdict.enabled);
      if (verdict.enabled) names.push_back(verdict.name);
      if (verdict.failed) names.push_back('!' + verdict.name);
    }
    return names;
  }

  TinyModel model_{kTinyHybrid};
  EngineOptions options_ = model_.options();

 private:
  int objects_before_ = mock_cuda_live_objects();
  std::vector<const char*> variables_;
};

TEST_F(Driver, TheCheckNoticesAnyOneKernelThatDoesNothing) {
  const std::shared_ptr<gpu::Device> device = gpu::open_cuda_device(0);
  std::set<std::string> noticed;
  for (const Probe& probe : all_probes()) {
    const std::vector<float> wanted = run_whole(probe, make_ref_backend);
    const auto recorder = std::make_shared<LaunchRecorder>();
    compare(probe, backends_on(recorder), wanted);
    for (const std::string& kernel : recorder->names) {
      if (noticed.contains(kernel)) continue;
      set("OCTAVO_MOCK_FAULT", kernel);
      const Agreement agreement = compare(probe, backends_on(device), wanted);
      if (!agreement.fault(probe.tolerance).empty()) noticed.insert(kernel);
    }
  }
  for (const gpu::KernelInfo& kernel : gpu::kKernels) {
    EXPECT_TRUE(noticed.contains(kernel.name)) << kernel.name;
  }
}

TEST_F(Driver, EveryFastPathPassesTheStartUpComparison) {
  EXPECT_THAT(verdicts(),
              ElementsAre("int8 kernels", "16-bit kernels", "attention kernel", "graphs"));
  for (const gpu::cuda::Twin& twin : gpu::cuda::kTwins) {
    EXPECT_TRUE(mock_cuda_has_launched(twin.name)) << twin.name;
  }
}

TEST_F(Driver, AWrongFastPathIsLeftOffAndNoOther) {
  set("OCTAVO_MOCK_FAULT", "tf32");
  EXPECT_THAT(verdicts(),
              ElementsAre("int8 kernels", "!16-bit kernels", "!attention kernel", "graphs"));
  // This card has no use for the two.
  set("OCTAVO_MOCK_CARDS", "89");
  set("OCTAVO_MOCK_FAULT", "int8");
  EXPECT_THAT(verdicts(), ElementsAre("!int8 kernels", "graphs"));
  set("OCTAVO_MOCK_FAULT", "graphs");
  EXPECT_THAT(verdicts(), ElementsAre("int8 kernels", "!graphs"));
}

TEST_F(Driver, AUserCanTurnTheFastPathsOff) {
  set("OCTAVO_CUDA_TWINS", "0");
  options_.enforce_eager = true;
  EXPECT_THAT(verdicts(), ElementsAre());
  set("OCTAVO_CUDA_TWINS", "off");
  EXPECT_THAT(input_error_of([&] { verdicts(); }), HasSubstr("must be 0 or 1"));
}

TEST_F(Driver, RequestsGetTheSameBitsEagerAloneAndGraphedInABatch) {
  set("OCTAVO_MOCK_CARDS", "89");
  options_.quantization = "int8";
  options_.max_num_batched_tokens = 29;
  options_.max_num_seqs = 3;
  Request request = random_request(7, 40, 8);
  request.logprobs = 2;
  Engine graphed(options_);
  const std::vector<Answer> together =
      answer_all(graphed, {random_request(1, 9, 14), request, random_request(2, 3, 5)});
  EXPECT_GT(graphed.stats().shared_steps, 4);

  // The int8 kernels have the portable kernels' bits too.
  set("OCTAVO_CUDA_TWINS", "0");
  options_.enforce_eager = true;
  Engine eager(options_);
  const Answer alone = answer(eager, request);
  ASSERT_EQ(alone.tokens.size(), 8);
  EXPECT_TRUE(together[1].logprobs == alone.logprobs);
}

TEST_F(Driver, StepsThatRunAheadLeaveTheBitsAloneWhereverAnAnswerEnds) {
  set("OCTAVO_CUDA_TWINS", "0");
  options_.quantization = "int8";
  // The second crosses a page, and the third goes on from its snapshot.
  std::vector<Request> requests = {random_request(1, 3, 9), random_request(2, 27, 9)};
  for (Request& request : requests) {
    request.logprobs = 1;
    request.sampling.repetition_penalty = 1.3F;
  }
  Engine waiting(options_);
  requests[0].stop_token_ids = {answer(waiting, requests[0]).tokens.at(2)};
  const std::vector<Answer> wanted = answer_all(waiting, requests);
  EXPECT_EQ(waiting.stats().steps_run_ahead, 0);

  options_.speculation = false;
  Engine ahead(options_);
  const std::vector<Answer> got = answer_all(ahead, requests);
  EXPECT_TRUE(got[0].logprobs == wanted[0].logprobs);
  EXPECT_TRUE(got[1].logprobs == wanted[1].logprobs);
  Request next = requests[1];
  next.prompt.insert(next.prompt.end(), got[1].tokens.begin(), got[1].tokens.end());
  next.max_tokens = 2;
  const Answer resumed = answer(ahead, next);
  EXPECT_EQ(resumed.last.cached_tokens, kPageTokens);
  EXPECT_TRUE(resumed.logprobs == answer(waiting, next).logprobs);
  EXPECT_GE(ahead.stats().steps_run_ahead, 6);
}

TEST_F(Driver, AGraphGoesWithAnyBuffer) {
  const auto device = gpu::open_cuda_device(0);
  device->enable(FastPath::kReplay, true);
  const std::array<float, 2> values = {3, 4};
  const auto rows = device->allocate(sizeof(int));
  const auto in = device->allocate(sizeof values);
  device->upload(std::as_bytes(std::span<const int>(std::array{1})), *rows, 0);
  device->upload(std::as_bytes(std::span(values)), *in, 0);
  for (uint64_t round = 1; round <= 3; ++round) {
    // The host's object may well get its old address, while the card's memory gets another.
    const auto out = device->allocate(sizeof(float) << (8 * round));
    const std::vector<gpu::Launch> launches(3, {.kernel = gpu::Kernel::kGatherRows,
                                                .buffer_count = 3,
                                                .buffers = {rows.get(), in.get(), out.get()},
                                                .arguments = {1}});
    for (int step = 0; step < 3; ++step) device->submit(launches);
    EXPECT_EQ(device->uses(FastPath::kReplay), round * 2 * launches.size());
    float got = 0;
    device->download(*out, std::as_writable_bytes(std::span(&got, 1)));
    EXPECT_EQ(got, 4);
  }
}

TEST_F(Driver, RanksTakeTurnsAmongCardsOfOneName) {
  // The first is too old to be listed.
  set("OCTAVO_MOCK_CARDS", "75 90 86 90");
  const auto index_of = [&](int rank) { return Processor(options_, rank).gpu()->report().index; };
  EXPECT_THAT((std::array{index_of(0), index_of(1), index_of(2)}), ElementsAre(0, 2, 0));
  options_.device_index = 1;
  EXPECT_THAT((std::array{index_of(0), index_of(1)}), ElementsAre(1, 1));
  options_.device_index = 3;
  EXPECT_THAT(input_error_of([&] { index_of(0); }), HasSubstr("the last is cuda:2"));
}

TEST_F(Driver, ResidentExpertsAreForTheCpu) {
  options_.device = Device::kAuto;
  options_.resident_experts = 2;
  EXPECT_EQ(Processor(options_).kind(), Device::kCpu);
  options_.device = Device::kCuda;
  EXPECT_THAT(input_error_of([&] { plan_model(options_); }), HasSubstr("needs --device cpu"));
}

TEST_F(Driver, WhatIsPlannedFitsInItsShareOfTheCard) {
  constexpr uint64_t kCardBytes = 400'000'000;
  set("OCTAVO_MOCK_BYTES", std::to_string(kCardBytes));
  set("OCTAVO_CUDA_TWINS", "0");
  options_.enforce_eager = true;
  options_.hf_overrides = JsonObject::parse(R"({"max_position_embeddings": 100000})");
  for (const std::optional<double> share : {std::optional<double>(), {0.5}}) {
    options_.gpu_memory_utilization = share;
    Engine engine(options_);
    answer(engine, random_request(1, 5, 2));
    const auto used_bytes = static_cast<double>(kCardBytes - gpu::free_cuda_bytes(0));
    // The plan keeps about 120 MB for the driver and for the largest step.
    EXPECT_LT(used_bytes, share.value_or(0.9) * kCardBytes - 100e6);
    EXPECT_GT(used_bytes, share.value_or(0.9) * kCardBytes - 150e6);
  }
}

TEST_F(Driver, ACacheThatCannotFitIsRefusedBeforeTheCardIsOpened) {
  options_.kv_cache_memory_bytes = 500'000'000;
  EXPECT_THAT(
      input_error_of([&] { const Engine engine(options_); }),
      HasSubstr("but 400 MB is free on cuda:0 (Mock 90). Try a lower --kv-cache-memory-bytes"));
}

TEST_F(Driver, AutoPassesOverACardThatCannotRunTheModel) {
  set("OCTAVO_CUDA_TWINS", "0");
  const auto kind_with = [&](const char* overrides, uint64_t promised_bytes = 0) {
    EngineOptions options = options_;
    options.device = Device::kAuto;
    options.hf_overrides = JsonObject::parse(overrides);
    const ModelPlan plan = plan_model(options, promised_bytes);
    EXPECT_EQ(plan.report.gpu.has_value(), plan.processor.kind() == Device::kCuda);
    return plan.processor.kind();
  };
  EXPECT_EQ(kind_with("{}"), Device::kCuda);
  EXPECT_EQ(kind_with("{}", 390'000'000), Device::kCpu);
  EXPECT_EQ(kind_with(R"({"linear_key_head_dim": 258})"), Device::kCpu);

  const char* long_context = R"({"max_position_embeddings": 8192})";
  options_.hf_overrides = JsonObject::parse(long_context);
  options_.max_num_seqs = 1;
  options_.enable_prefix_caching = false;
  options_.max_model_len = 2000;
  options_.cpu_layers = 0;
  set("OCTAVO_MOCK_BYTES", std::to_string(plan_model(options_).report.needed_bytes * 10 / 9));
  EXPECT_EQ(kind_with(long_context), Device::kCuda);
  options_.max_model_len.reset();
  EXPECT_EQ(kind_with(long_context), Device::kCpu);
}

TEST_F(Driver, AutoLeavesOnTheCpuOnlyWhatDoesNotFit) {
  set("OCTAVO_CUDA_TWINS", "0");
  options_.hf_overrides = JsonObject::parse(
      R"({"num_hidden_layers": 4, "num_experts": 64, "moe_intermediate_size": 256})");
  options_.max_num_seqs = 1;
  options_.enable_prefix_caching = false;
  options_.gpu_memory_utilization = 1;
  const auto needed_with = [&](int experts, int layers) {
    EngineOptions named = options_;
    named.cpu_experts = experts;
    named.cpu_layers = layers;
    return plan_model(named).report.needed_bytes;
  };
  for (const auto& [experts, layers] : {std::pair{0, 0}, {3, 0}, {4, 2}}) {
    set("OCTAVO_MOCK_BYTES", "400000000");
    set("OCTAVO_MOCK_BYTES", std::to_string(needed_with(experts, layers)));
    EngineOptions automatic = options_;
    automatic.device = Device::kAuto;
    const ModelReport report = plan_model(automatic).report;
    ASSERT_TRUE(report.gpu);
    EXPECT_EQ(std::pair(report.cpu_share.experts, report.cpu_share.layers),
              std::pair(experts, layers));
    if (layers == 0) continue;
    EXPECT_THAT(report.describe_processor(), HasSubstr("--cpu-experts 4 --cpu-layers 2"));
    Engine engine(automatic);
    EXPECT_EQ(answer(engine, random_request(1, 5, 3)).tokens.size(), 3);
  }
}

TEST_F(Driver, ADraftModelFollowsItsModelToTheCpu) {
  options_.device = Device::kAuto;
  set("OCTAVO_MOCK_FAULT", "module");
  const TinyModel draft;
  options_.speculative_config =
      JsonObject::parse(fmt::format(R"({{"model": "{}"}})", draft.options().model));
  Engine engine(options_);
  EXPECT_EQ(answer(engine, random_request(1, 20, 10)).tokens.size(), 10);
}

TEST_F(Driver, NoRoomIsAnInputError) {
  const auto device = gpu::open_cuda_device(0);
  EXPECT_THAT(input_error_of([&] { device->allocate(500'000'000); }),
              HasSubstr("no room for another 500 MB: 400 MB is free"));
}

}  // namespace
}  // namespace octavo
