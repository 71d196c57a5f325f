// Writes a model's logits for every position of one sequence, for comparing with Transformers.
//
// usage: dump_logits MODEL [NAME=VALUE]... < token ids as text > logits as FP32
// The names are dtype, quantization, kv_cache_dtype, numerics, device, cpu_layers, cpu_experts,
// ranks and decode_tokens, which is how many of the last tokens go through the model one at a time.
// With draft=1, the logits are the draft head's, and token 0 follows the last.
#include <algorithm>
#include <cstdio>
#include <iostream>
#include <iterator>
#include <map>
#include <numeric>

#include "loader/loaded_model.h"
#include "loader/run_on_ranks.h"

namespace octavo {
namespace {

std::optional<DType> dtype_named(const std::string& name) {
  for (const DType dtype :
       {DType::kFloat32, DType::kFloat16, DType::kBFloat16, DType::kFloat8, DType::kInt8}) {
    if (name == name_of(dtype)) return dtype;
  }
  OCTAVO_CHECK(name.empty());
  return std::nullopt;
}

Device device_named(const std::string& name) {
  if (name == "ref") return Device::kReference;
  return name.empty() ? Device::kCpu : parse_device(name).device;
}

std::optional<int> count_in(const std::string& text) {
  return text.empty() ? std::nullopt : std::optional(std::stoi(text));
}

void write_logits(LoadedModel& loaded, int batch_rows, size_t vocab_size,
                  decltype(&Model::compute_logits) compute = &Model::compute_logits) {
  for (int first = 0; first < batch_rows; first += kMaxLogitRows) {
    std::vector<int32_t> rows(std::min(kMaxLogitRows, batch_rows - first));
    std::iota(rows.begin(), rows.end(), first);
    (loaded.model.*compute)(*loaded.backend, rows, loaded.scratch);
    std::vector<float> logits(rows.size() * vocab_size);
    loaded.backend->read(*loaded.scratch.logits, logits);
    std::fwrite(logits.data(), sizeof(float), logits.size(), stdout);
  }
}

void run_draft_head(LoadedModel& loaded, Batch batch, TokenId next) {
  std::vector<int32_t> rows(batch.rows());
  std::iota(rows.begin(), rows.end(), 0);
  loaded.model.keep_outputs(*loaded.backend, rows, loaded.scratch);
  batch.tokens.erase(batch.tokens.begin());
  batch.tokens.push_back(next);
  loaded.model.forward_draft(*loaded.backend, batch, loaded.scratch);
}

EngineOptions options_of(const std::string& model, std::map<std::string, std::string>& settings) {
  return {{.model = model},
          {.dtype = dtype_named(settings["dtype"]),
           .quantization = settings["quantization"],
           .kv_cache_dtype = dtype_named(settings["kv_cache_dtype"]),
           .checkpoint_numerics = settings["numerics"] == "checkpoint"},
          {.device = device_named(settings["device"]),
           .cpu_layers = count_in(settings["cpu_layers"]),
           .cpu_experts = count_in(settings["cpu_experts"]),
           .tensor_parallel_size = std::max(std::stoi("0" + settings["ranks"]), 1)},
          {.max_num_seqs = 1},
          TaskOptions{},
          !settings["draft"].empty(),
          settings["draft"].empty() ? JsonObject() : JsonObject::parse(R"({"method": "mtp"})")};
}

void dump(const EngineOptions& options, std::span<const TokenId> tokens, int decode_tokens) {
  const auto total = static_cast<int>(tokens.size());
  const ModelPlan plan = plan_model(options);
  LoadedModel loaded = load_model(options, plan);

  const int prompt_tokens = total - decode_tokens;
  for (int done = 0; done < total;) {
    const int count = std::clamp(prompt_tokens - done, 1, loaded.max_step_tokens);
    Batch batch;
    loaded.forward_alone(tokens, {done, count}, batch);
    done += count;
    if (plan.speculation.uses_draft_head) {
      run_draft_head(loaded, batch, done < total ? tokens[done] : 0);
      write_logits(loaded, count, plan.report.architecture.vocab_size,
                   &Model::compute_draft_logits);
    } else {
      write_logits(loaded, count, plan.report.architecture.vocab_size);
    }
  }
}

}  // namespace
}  // namespace octavo

int main(int argc, char** argv) try {
  const std::vector<std::string> arguments(argv + 1, argv + argc);
  std::map<std::string, std::string> settings;
  for (size_t i = 1; i < arguments.size(); ++i) {
    const size_t equals = arguments[i].find('=');
    settings[arguments[i].substr(0, equals)] = arguments[i].substr(equals + 1);
  }
  const std::vector<octavo::TokenId> tokens(std::istream_iterator<octavo::TokenId>(std::cin), {});
  octavo::EngineOptions options = octavo::options_of(arguments.at(0), settings);
  options.max_model_len = static_cast<int>(tokens.size());
  octavo::run_on_ranks(options, [&](const octavo::EngineOptions& on_ranks) {
    octavo::dump(on_ranks, tokens, std::stoi("0" + settings["decode_tokens"]));
  });
  return 0;
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
