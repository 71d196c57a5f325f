#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "base/json_object.h"
#include "base/number_formats.h"
#include "checkpoint/model_source.h"
#include "device/device_options.h"

namespace octavo {

class RankGroup;
class Turns;

enum class LoadFormat { kSafetensors, kDummy };

// Which files make the model.
struct SourceOptions {
  // A folder or a hub id.
  std::string model;
  // Where the tokenizer is, if not with the model.
  std::string tokenizer;
  // A Jinja file, or Jinja itself, that replaces the model's template.
  std::string chat_template;
  // --chat-template-content-format openai: the template gets each content as a list of parts.
  bool content_as_parts = false;
  // Its keys replace those of config.json.
  JsonObject hf_overrides;
  // "vllm" drops the model's sampling defaults. A folder's generation_config.json replaces them.
  std::string generation_config;
  // Its keys replace those defaults.
  JsonObject override_generation_config;
  HubOptions hub;
  LoadFormat load_format = LoadFormat::kSafetensors;
};

struct NumericsOptions {
  // kFloat32 computes and caches in FP32, also for an 8-bit checkpoint.
  std::optional<DType> dtype;
  // "int8" and "int4-experts" quantize a checkpoint while it loads. Any other name must be that of
  // its dialect.
  std::string quantization;
  // kFloat16, kFloat8 or kInt8.
  std::optional<DType> kv_cache_dtype;
  // --numerics checkpoint: the arithmetic that the checkpoint states, in place of Octavo's own.
  bool checkpoint_numerics = false;
};

// How much the model takes on at once.
struct CapacityOptions {
  std::optional<int> max_model_len;
  int max_num_seqs = 128;
  // Beyond the running ones. One more gets a QueueFullError.
  int max_waiting_requests = 2048;
  bool enable_prefix_caching = true;
  int max_num_batched_tokens = 512;
  std::optional<uint64_t> kv_cache_memory_bytes;
  // Without that: the share of the available memory that the model and its cache may take.
  std::optional<double> gpu_memory_utilization;
  // Beside other models: the most that counts as available.
  std::optional<uint64_t> memory_share_bytes;
};

struct AdapterSource {
  // In the API.
  std::string name;
  // A folder or a hub id.
  std::string path;
};

// What a model does besides writing text, or in place of it.
struct TaskOptions {
  // It gives vectors. Empty if its files are to say.
  std::optional<bool> pooling;
  // --convert embed, which a model that gives scores cannot follow.
  bool converts_to_embedder = false;
  JsonObject pooler_config;
  // In one request. With 0, a vision tower is left alone.
  int max_images = 0;
  // Limits on pixels.
  JsonObject mm_processor_kwargs;
  std::vector<AdapterSource> adapters;
};

inline constexpr int kUsualMaxImages = 256;

// The model flags that every command shares, under vLLM's names. An empty field is `auto`.
struct EngineOptions : SourceOptions, NumericsOptions, DeviceOptions, CapacityOptions, TaskOptions {
  // On, unless a command has no use for it.
  std::optional<bool> speculation;
  // Without it, drafts are Octavo's own.
  JsonObject speculative_config;
  // With more than one rank, run_on_ranks sets it.
  RankGroup* rank_group = nullptr;
  // Set for models that share the cores.
  std::shared_ptr<Turns> turns;
};

}  // namespace octavo
