#include "cli/command_flags.h"

#include "base/strings.h"
#include "cli/flag_values.h"
#include "comm/transport.h"
#include "device/devices.h"

namespace octavo {
namespace {

constexpr int64_t kMaxThreads = 1024;

Scheme parse_scheme(const std::string& text) { return choose<Scheme>(text, kSchemeNames); }

Dialect parse_format(const std::string& text) {
  return choose<Dialect>(
      text, {{"quark", Dialect::kQuark}, {"compressed-tensors", Dialect::kCompressedTensors}});
}

void add_config_flags(FlagTable& table, EngineOptions& engine) {
  add_override_flags(table, engine);
  table.add("--generation-config", "NAME",
            "auto, vllm to drop the model's sampling defaults, or a folder with others",
            engine.generation_config,
            [](const std::string& text) { return text == "auto" ? "" : parse_text(text); });
  table.add_reader(Flag::Kind::kJson, "--override-generation-config", "JSON",
                   "Replaces sampling defaults", [&](const std::string& text) {
                     engine.override_generation_config = parse_json_object(text);
                   });
}

void add_engine_flags(FlagTable& table, EngineOptions& engine) {
  table.start_group("Engine");
  table.add("--quantization,-q", "NAME",
            "int8, or int4-experts, quantizes a model as it loads; quantized ones need no flag",
            engine.quantization, parse_quantization);
  table.add("--dtype", "NAME", "auto, float32, float16 or bfloat16", engine.dtype, parse_dtype);
  table.add("--kv-cache-dtype", "NAME", "auto, float16, fp8 or int8", engine.kv_cache_dtype,
            parse_kv_cache_dtype);
  table.add("--numerics", "NAME", "octavo, or checkpoint to simulate the arithmetic that it states",
            engine.checkpoint_numerics, parse_numerics);
  table.add("--max-model-len,--context-length", "N", "Tokens of context, such as 4096, 32K or auto",
            engine.max_model_len, parse_max_model_len);
  table.add("--max-num-seqs,--max-running-requests", "N", "The most requests in one step",
            engine.max_num_seqs, parse_count);
  table.add("--max-num-batched-tokens,--chunked-prefill-size", "N", "The most tokens in one step",
            engine.max_num_batched_tokens,
            [](const std::string& text) { return static_cast<int>(parse_size(text, INT32_MAX)); });
  table.add("--kv-cache-memory-bytes", "N", "The size of the KV cache, such as 2G",
            engine.kv_cache_memory_bytes,
            [](const std::string& text) { return parse_size(text, kMaxCacheBytes); });
  table.add("--gpu-memory-utilization,--device-memory-utilization,--mem-fraction-static,--mem-frac",
            "X", "The share of free memory for the model and its KV cache",
            engine.gpu_memory_utilization, parse_share);
  table.add("--tensor-parallel-size,-tp,--tensor-parallel,--tp-size,--tp", "N",
            "How many processes share the model; under mpirun, as many as it starts",
            engine.tensor_parallel_size,
            [](const std::string& text) { return parse_in_range(text, 1, kMaxRanks); });
  add_speculation_flags(table, engine);
  const auto parse_layers = [](const std::string& text) {
    return parse_in_range(text, 0, 1 << 16);
  };
  table.add("--cpu-experts", "N", "Beside a GPU, the last N layers' experts stay on the CPU",
            engine.cpu_experts, parse_layers);
  table.add("--cpu-layers", "N", "And all of the last N layers; --device auto chooses both",
            engine.cpu_layers, parse_layers);
  table.add("--resident-experts", "N",
            "How many of a layer's experts stay in memory; by default as many as fit",
            engine.resident_experts,
            [](const std::string& text) { return static_cast<int>(parse_size(text, INT32_MAX)); });
}

void add_device_flags(FlagTable& table, EngineOptions& engine) {
  table.add_reader(Flag::Kind::kValue, "--device", "NAME",
                   "auto, cpu, cuda or opencl; cuda:1 is the second GPU",
                   [&](const std::string& text) {
                     try {
                       const DeviceChoice choice = parse_device(text);
                       engine.device = choice.device;
                       engine.device_index = choice.index;
                     } catch (const InputError&) {
                       refuse_value(text, "auto, cpu, cuda, opencl, cuda:N or opencl:N");
                     }
                   });
  table.add_switch("--enforce-eager", "On a GPU, replay no recorded steps", engine.enforce_eager);
  table.add("--threads", "N", "By default, the cores that this process may use", engine.threads,
            [](const std::string& text) { return parse_in_range(text, 1, kMaxThreads); });
}

void add_cache_flag(FlagTable& table, HubOptions& hub) {
  table.add("--download-dir", "FOLDER", "Used in place of the Hugging Face cache", hub.cache_folder,
            parse_text);
}

void add_hub_flags(FlagTable& table, HubOptions& hub) {
  table.add("--revision", "NAME", "A branch, tag or commit of a hub model", hub.revision,
            parse_text);
  table.add("--hf-token", "TOKEN", "For a gated model; by default HF_TOKEN or the saved login",
            hub.token,
            // vLLM's word for the saved login.
            [](const std::string& text) { return lower_case(text) == "true" ? "" : text; });
  add_cache_flag(table, hub);
}

void add_model_name_flag(FlagTable& table, EngineOptions& engine) {
  table.add("--model,--model-path", "MODEL", "Another way to name the model", engine.model,
            parse_text);
}

}  // namespace

void add_source_flags(FlagTable& table, EngineOptions& engine) {
  table.start_group("Model");
  add_model_name_flag(table, engine);
  table.add("--chat-template", "FILE", "Jinja that replaces the model's template",
            engine.chat_template, parse_text);
  add_hub_flags(table, engine.hub);
  table.add("--load-format", "NAME", "auto, safetensors, or dummy for random weights",
            engine.load_format, parse_load_format);
  add_device_flags(table, engine);
}

void add_model_flags(FlagTable& table, EngineOptions& engine) {
  add_source_flags(table, engine);
  table.add("--tokenizer,--tokenizer-path", "MODEL",
            "Where the tokenizer is, if not with the model", engine.tokenizer, parse_text);
  table.add("--chat-template-content-format", "NAME",
            "openai gives the template each message as a list of parts; auto is string",
            engine.content_as_parts, [](const std::string& text) {
              return choose<bool>(text, {{"auto", false}, {"string", false}, {"openai", true}});
            });
  add_config_flags(table, engine);
  add_engine_flags(table, engine);
}

void add_flags(FlagTable& table, RunCommand& run) {
  table.add("--system", "TEXT", "A system message", run.system, any_text);
  // Not a list, which would take the prompt after it too.
  table
      .add_reader(Flag::Kind::kValue, "--image", "FILE",
                  "A picture for the first question; may be given again", parse_text)
      .read = [&run](const std::vector<std::string>& files) { run.images = files; };
  table.add("--max-tokens", "N", "The longest answer", run.max_tokens, parse_count);
  table.add("--temperature", "X", "From 0, the likeliest token, to 2; by default the model's own",
            run.temperature, [](const std::string& text) { return parse_number(text, 0, 2); });
  table.add("--seed", "N", "Makes the answer repeatable", run.seed,
            [](const std::string& text) { return parse_in_range(text, -1, INT64_MAX); });
  add_model_flags(table, run.engine);
  add_image_flags(table, run.engine);
}

void add_flags(FlagTable& table, EvalCommand& eval) {
  table
      .add("--text", "FILE", "The text to score: plain, or records in .jsonl or .json; required",
           eval.text_file, parse_text)
      .required = true;
  table.add_switch("--join-rows", "Join WikiText's rows as AMD Quark does", eval.join_rows);
  table.add("--context", "N", "Tokens in a window; 2048 by default", eval.context,
            [](const std::string& text) {
              const int64_t tokens = parse_size(text, INT32_MAX);
              if (tokens < 2) throw UsageError("must be at least 2");
              return static_cast<int>(tokens);
            });
  table.add("--windows", "N", "Score only the first N windows", eval.windows, parse_count);
  table.add("--baseline", "MODEL", "Also measure KL and top-1 agreement against this model",
            eval.baseline, parse_text);
  table
      .add("--max-kl", "X", "Exit with 1 if the mean KL is higher", eval.max_kl,
           [](const std::string& text) { return parse_number(text, 0, 1e6); })
      .needs = "--baseline";
  table.add_switch("--json", "Print JSON", eval.json);
  add_model_flags(table, eval.engine);
}

void add_flags(FlagTable& table, QuantizeCommand& command) {
  QuantizeOptions& options = command.quantize;
  table
      .add("--output,-o", "FOLDER", "Where to write the checkpoint; required", options.output,
           parse_text)
      .required = true;
  table.add("--scheme", "NAME",
            "int8, fp8, fp8-kv, fp8-dynamic or fp8-block; by default int8, or fp8-dynamic for most "
            "experts",
            options.scheme, parse_scheme);
  table.add("--max-size", "SIZE", "Mix 4, 8 and 16 bits to fit this size, such as 20G",
            options.max_size_bytes,
            [](const std::string& text) { return parse_size(text, INT64_MAX / 2); });
  table.add("--target-kl", "KL", "Or find the smallest mix that loses no more, such as 0.01",
            options.target_kl, parse_share);
  table.add("--format", "NAME",
            "quark or compressed-tensors; by default quark, if Transformers then loads it",
            options.format, parse_format);
  table.add("--calibration", "FILE", "Text or JSON Lines; by default the model writes its own",
            options.calibration, parse_text);
  table.add("--samples", "N", "How many samples to calibrate on; 128 by default", options.samples,
            [](const std::string& text) { return parse_in_range(text, 1, kMaxSamples); });
  table.add("--sample-tokens", "N", "Tokens in a sample; 512 by default", options.sample_tokens,
            [](const std::string& text) {
              return parse_in_range(text, kMinSampleTokens, kMaxSampleTokens);
            });
  table.add_list("--exclude", "GLOB", "Linear layers that stay in 16 bits", options.exclude,
                 parse_text);
  table.add_switch("--force", "Replace a checkpoint that quantize wrote there", options.force);
  table.add("--html", "FILE", "Time both models too, and save a page that compares them",
            command.html_file, parse_text);
  table.add_switch("--json", "Print JSON", command.json);
  add_source_flags(table, command.engine);
  // Calibration has its own way of sampling, so no default of the model's can stand in its way.
  command.engine.generation_config = "vllm";
  command.engine.speculation = false;
}

void check_flags(const QuantizeCommand& command) {
  const QuantizeOptions& options = command.quantize;
  if (options.max_size_bytes ? options.scheme || options.target_kl
                             : options.scheme && options.target_kl) {
    throw UsageError("Give only one of --scheme, --max-size and --target-kl.");
  }
  if (options.has_budget() && options.format == Dialect::kQuark) {
    throw UsageError("A budget is written as compressed-tensors. Leave --format out.");
  }
}

void add_flags(FlagTable& table, InspectCommand& inspect) {
  table.add_switch("--json", "Print JSON", inspect.json);
  add_model_flags(table, inspect.engine);
  add_task_flags(table, inspect.engine);
}

void add_flags(FlagTable& table, PullCommand& pull) {
  add_model_name_flag(table, pull.engine);
  add_hub_flags(table, pull.engine.hub);
  add_override_flags(table, pull.engine);
  add_task_flags(table, pull.engine);
}

void add_flags(FlagTable& table, ListCommand& list) {
  table.add_switch("--json", "Print JSON", list.json);
  add_cache_flag(table, list.hub);
}

void add_flags(FlagTable& table, SelfTestCommand& test) {
  table.add_switch("--quick", "Time only a tiny model, as suits a slow device", test.quick);
  table.add("--report", "FILE",
            "Save all of it, with the error and time of each of a GPU's kernels", test.report_file,
            parse_text);
  add_device_flags(table, test.engine);
}

}  // namespace octavo
