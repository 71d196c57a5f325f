#include "profile/kernel_times.h"

#include <algorithm>
#include <chrono>
#include <numeric>

#include "backend/gpu/gpu_backend.h"
#include "base/arithmetic.h"
#include "base/random.h"
#include "device/gpu.h"
#include "loader/model_plan.h"
#include "model/model.h"

namespace octavo {
namespace {

using gpu::Kernel;
using gpu::Launch;

const char* kernel_name(const Launch& launch) {
  return gpu::kKernels[static_cast<size_t>(launch.kernel)].name;
}

// Passes everything on, and keeps the launches.
class ListeningDevice final : public gpu::Device {
 public:
  explicit ListeningDevice(std::shared_ptr<gpu::Device> inner) : inner_(std::move(inner)) {}

  const gpu::DeviceInfo& info() const override { return inner_->info(); }
  std::unique_ptr<gpu::Buffer> allocate(size_t size_bytes) override {
    return inner_->allocate(size_bytes);
  }
  void upload(std::span<const std::byte> bytes, const gpu::Buffer& to, size_t offset) override {
    inner_->upload(bytes, to, offset);
  }
  void submit(std::span<const Launch> list) override {
    launches.insert(launches.end(), list.begin(), list.end());
    inner_->submit(list);
  }
  void download(const gpu::Buffer& from, std::span<std::byte> bytes) override {
    ++waits;
    inner_->download(from, bytes);
  }

  std::vector<Launch> launches;
  int waits = 0;

 private:
  std::shared_ptr<gpu::Device> inner_;
};

// Many in a row, so that one wait is shared among them. The first rounds let a device record
// them, and noise only slows a round.
double launch_seconds(gpu::Device& device, const Launch& launch, const gpu::Buffer& any) {
  const std::vector<Launch> copies(device.info().is_gpu ? 32 : 1, launch);
  auto time = std::chrono::duration<double>::max();
  for (int round = 0; round < 3; ++round) {
    const auto start = std::chrono::steady_clock::now();
    device.submit(copies);
    std::byte unused{};
    device.download(any, {&unused, 1});
    time = std::min<std::chrono::duration<double>>(time, std::chrono::steady_clock::now() - start);
  }
  return time.count() / static_cast<double>(copies.size());
}

double copy_bytes_per_second(gpu::Device& device) {
  constexpr int kWidth = 4096;
  // On a card, more than its caches hold.
  std::vector<int32_t> rows(device.info().is_gpu ? 8192 : 1024);
  std::iota(rows.begin(), rows.end(), 0);
  const size_t bytes = sizeof(float) * kWidth * rows.size();
  const auto list = device.allocate(std::span(rows).size_bytes());
  const auto from = device.allocate(bytes);
  const auto to = device.allocate(bytes);
  device.upload(std::as_bytes(std::span(rows)), *list, 0);
  const Launch copy = {.kernel = Kernel::kGatherRows,
                       .grid = {static_cast<int>(rows.size())},
                       .buffer_count = 3,
                       .argument_bytes = sizeof(gpu::WidthArgs),
                       .buffers = {list.get(), from.get(), to.get()},
                       .arguments = {kWidth}};
  return 2 * static_cast<double>(bytes) / launch_seconds(device, copy, *list);
}

void add_launch_work(const Launch& launch, int context_tokens, int rows, KernelTime& total) {
  const std::string_view name = kernel_name(launch);
  if (launch.kernel == Kernel::kAttend) {
    const auto shape = launch.arguments_as<gpu::HeadShape>();
    const double values = 2.0 * context_tokens * shape.padded_dim;
    total.bytes +=
        values * shape.kv_heads * static_cast<double>(size_of(static_cast<DType>(shape.format)));
    total.operations += 2 * values * shape.heads * (rows + 1) / 2;
  } else if (launch.kernel == Kernel::kDeltaStep || launch.kernel == Kernel::kDeltaRecur) {
    const auto args = launch.arguments_as<gpu::DeltaArgs>();
    const double values = 1.0 * args.value_heads * args.key_dim * args.value_dim;
    total.bytes += 2 * sizeof(float) * values;
    total.operations += 6 * values * rows;
  } else if (launch.kernel != Kernel::kMultiplyUnrounded &&
             (name.starts_with("multiply") || name.starts_with("experts") ||
              name.starts_with("project"))) {
    const auto args = launch.arguments_as<gpu::MultiplyArgs>();
    const double values = 1.0 * args.matrix_rows * args.piece.columns;
    const auto dtype = static_cast<DType>(std::min(args.piece.format, gpu::kFormatInt4));
    const double value_bytes = dtype == DType::kInt4 ? 0.5 : static_cast<double>(size_of(dtype));
    total.bytes +=
        values * value_bytes * std::max(std::min(args.experts.pairs, args.experts.count), 1);
    total.operations += 2 * values * args.rows;
  }
}

// No API tells a device's peak, so the product that suits it best stands in for that.
double product_operations_per_second(const std::shared_ptr<gpu::Device>& device,
                                     const Numerics& numerics, const gpu::Buffer& any) {
  const int size = device->info().is_gpu ? 4096 : 512;
  const auto listener = std::make_shared<ListeningDevice>(device);
  const auto backend = make_gpu_backend(listener, numerics, 1);
  const auto layer = backend->store_linear(
      {.parts = {make_dummy_weights(DType::kBFloat16, {})->matrix({"square"}, size, size)}});
  const auto in = backend->make_activations(size, size);
  const auto out = backend->make_activations(size, size);
  std::vector<float> values(static_cast<size_t>(size) * size, 1);
  backend->write(values, *in);
  backend->linear(*in, *layer, *out, Epilogue::kStore);
  backend->read(*out, values);
  double seconds = 0;
  for (const Launch& launch : listener->launches) {
    if (launch.kernel == Kernel::kMultiplyTiledInt8)
      seconds += launch_seconds(*device, launch, any);
  }
  return 2.0 * size * size * size / seconds;
}

}  // namespace

KernelProfile profile_kernels(const EngineOptions& options, int prompt_tokens) {
  const ModelPlan plan = plan_model(options);
  const std::shared_ptr<gpu::Device>& device = plan.processor.gpu()->open();
  const auto any_buffer = device->allocate(sizeof(float));
  KernelProfile profile = {copy_bytes_per_second(*device),
                           product_operations_per_second(device, plan.numerics, *any_buffer)};
  const auto listener = std::make_shared<ListeningDevice>(device);
  const auto backend = make_gpu_backend(listener, plan.numerics, plan.report.threads);
  const Model model(plan.report.architecture, *open_planned_weights(plan, options.load_format),
                    *backend);
  std::vector<PageId> pages;
  for (int page = 0; page <= prompt_tokens / kPageTokens; ++page)
    pages.push_back(static_cast<PageId>(page));
  model.allocate_caches(*backend, static_cast<int>(pages.size()), static_cast<int>(pages.size()));
  backend->allocate_state(model.state_shape(), 1);
  Scratch scratch = model.make_scratch(*backend, prompt_tokens);
  std::vector<TokenId> tokens(prompt_tokens + 1);
  for (size_t i = 0; i < tokens.size(); ++i)
    tokens[i] = static_cast<TokenId>(random_bits(0, i) % plan.report.architecture.vocab_size);

  const auto time_step = [&](int first, int count) {
    Batch batch;
    batch.add_part(tokens, first, count, pages, SlotId{});
    const SamplingParams params;
    const SampleRow row = {.params = &params};
    // Working memory grows in the first run, which frees buffers that its launches name.
    for (int run = 0; run < 2; ++run) {
      listener->launches.clear();
      listener->waits = 0;
      model.forward(*backend, batch, scratch);
      model.compute_logits(*backend, std::array{count - 1}, scratch);
      SampleResult result;
      backend->sample(*scratch.logits, {&row, 1}, {&result, 1});
    }
    KernelTimes times;
    for (const Launch& launch : listener->launches) {
      KernelTime& total = times[kernel_name(launch)];
      ++total.launches;
      total.seconds += launch_seconds(*device, launch, *any_buffer);
      add_launch_work(launch, first + count, count, total);
    }
    return times;
  };
  profile.prefill = time_step(0, prompt_tokens);
  profile.decode = time_step(prompt_tokens, 1);
  const std::vector<Launch>& launches = listener->launches;
  profile.launches = static_cast<int>(launches.size());
  profile.layer_launches = static_cast<int>(std::count_if(
      launches.begin(), std::ranges::find(launches, Kernel::kGatherRows, &Launch::kernel),
      [](const Launch& each) {
        return each.kernel != Kernel::kEmbed && each.kernel != Kernel::kRopeAngles;
      }));
  profile.waits = listener->waits;
  return profile;
}

std::map<std::string, double> errors_by_kernel(Gpu& gpu) {
  std::map<std::string, double> errors;
  const std::vector<Finding>& findings = gpu.check().findings;
  for (const Probe& probe : all_probes()) {
    const auto listener = std::make_shared<ListeningDevice>(gpu.open());
    probe.run(*make_gpu_backend(listener, probe.numerics, 1), probe.steps);
    const double error = std::ranges::find(findings, probe.name, &Finding::probe)->error;
    for (const Launch& launch : listener->launches) {
      double& largest = errors[kernel_name(launch)];
      largest = std::max(largest, error);
    }
  }
  return errors;
}

}  // namespace octavo
