#include "cli/dummy_shapes.h"
#include "cli/self_test.h"
#include "device/gpu.h"
#include "profile/kernel_times.h"

namespace octavo {
namespace {

// After so many the layers repeat.
constexpr int kTimedLayers = 4;
constexpr int kAllLayers = 40;
constexpr const char* kNarrowed =
    R"(, "hidden_size": 128, "head_dim": 32, "linear_key_head_dim": 16,
    "linear_value_head_dim": 16, "num_experts": 16, "moe_intermediate_size": 64,
    "shared_expert_intermediate_size": 64, "vocab_size": 512)";

std::string times_table(const char* title, const KernelTimes& times, const KernelProfile& limits) {
  std::string text = fmt::format("\n{:<25}{:>9}{:>14}{:>14}{:>15}{:>10}\n", title, "launches",
                                 "microseconds", "of bandwidth", "of arithmetic", "GOP/s");
  for (const auto& [name, time] : times) {
    text += fmt::format("  {:<23}{:>9}{:>14.1f}", name, time.launches, 1e6 * time.seconds);
    if (time.bytes > 0) {
      const double rate = time.operations / time.seconds;
      text += fmt::format("{:>13.0f}%{:>14.0f}%{:>10.0f}",
                          100 * time.bytes / time.seconds / limits.bytes_per_second,
                          100 * rate / limits.operations_per_second, rate / 1e9);
    }
    text += '\n';
  }
  return text;
}

}  // namespace

void report_kernels(const SelfTestCommand& command, Transcript& transcript) {
  transcript.add("\nEach kernel's largest error in those checks\n");
  for (const auto& [name, error] : errors_by_kernel(*Processor(command.engine).gpu()))
    transcript.add(fmt::format("  {:<23}{:.1e}\n", name, error));

  const ConfigFolder folder(kLargeQwen);
  EngineOptions options = folder.named_in(command.engine);
  options.quantization = "int8";
  options.hf_overrides = JsonObject::parse(fmt::format(
      R"({{"num_hidden_layers": {}{}}})", kTimedLayers, command.quick ? kNarrowed : ""));
  const int prompt_tokens = command.quick ? 32 : 512;
  const KernelProfile profile = profile_kernels(options, prompt_tokens);
  transcript.add(
      fmt::format("\n{} layers of Qwen3.6-35B-A3B's shape{} in int8, with a prompt of {}. A copy "
                  "moves {:.0f} GB/s, and a large product does {:.0f} GOP/s.\n",
                  kTimedLayers, command.quick ? ", narrowed," : "", prompt_tokens,
                  profile.bytes_per_second / 1e9, profile.operations_per_second / 1e9));
  transcript.add(times_table("Prefill", profile.prefill, profile));
  transcript.add(times_table("Decode", profile.decode, profile));
  transcript.add(fmt::format(
      "\nLaunches a token: {}, so {} with all {} layers. Waits for the device: {}.\n",
      profile.launches, profile.launches + profile.layer_launches * (kAllLayers / kTimedLayers - 1),
      kAllLayers, profile.waits));
}

}  // namespace octavo
