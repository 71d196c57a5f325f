#include "base/arithmetic.h"
#include "base/printable.h"
#include "checkpoint/safetensors.h"
#include "model/architecture.h"
#include "quantize/output/provenance.h"
#include "quantize/output/saved_work.h"
#include "quantize/quantize_job.h"
#include "quantize/rounding/tensor_set.h"
#include "quantize/workers.h"

namespace octavo {
namespace {

namespace fs = std::filesystem;

[[noreturn]] void refuse_quantized(std::string_view origin, std::string_view description) {
  throw_input_error("{} is already quantized ({}). Quantize the original 16-bit model instead.",
                    origin, description);
}

void check_matrix(Workers& workers, const QuantizedTensor& tensor) {
  if (size_of(tensor.dtype) == 1) refuse_quantized(tensor.origin, name_of(tensor.dtype));
  std::atomic<bool> finite = true;
  workers.for_each_run(tensor.rows, 64, [&](int first, int end) {
    std::vector<float> values(tensor.columns);
    for (int row = first; row < end; ++row) {
      tensor.dequantize_row(row, values);
      if (!workers.vectors.all_finite(values)) finite = false;
    }
  });
  tensor.drop_pages(0, tensor.rows);
  if (!finite) refuse_not_finite(tensor);
}

// At the start, and not after minutes of work on the layers before the faulty one.
void check_weights(const QuantizeJob& job) {
  const Architecture& architecture = job.plan.report.architecture;
  Workers workers(job.plan.report.threads);
  const auto check = [&](ModelPart part) {
    const TensorSet tensors(architecture, *job.weights, part);
    for (const auto& [module, tensor] : tensors.matrices) check_matrix(workers, tensor);
  };
  check({.embedding = true, .head = true});
  for (int layer = 0; layer < architecture.layer_count(); ++layer) {
    check({.first_layer = layer, .layers = 1});
  }
}

void check_memory(const ModelReport& model, const QuantizeOptions& options) {
  const uint64_t bytes =
      sizeof(float) * options.samples * options.sample_tokens * model.architecture.passed_width();
  const uint64_t available_bytes = available_memory_bytes();
  if (bytes < available_bytes) return;
  throw_input_error(
      "{} samples of {} tokens need {} of memory, but {} is available. Lower --samples or "
      "--sample-tokens.",
      options.samples, options.sample_tokens, format_bytes(bytes), format_bytes(available_bytes));
}

void plan_budget(QuantizeJob& job) {
  uint64_t side_bytes = 0;
  for (const SideFile& file : job.side_files.copied)
    side_bytes += MappedFile(file.source).bytes().size();
  job.choices = MixChoices(job.plan.report.architecture, *job.weights, job.output, side_bytes);
  const Mix smallest = job.choices.smallest();
  if (std::ranges::count(smallest, kUnquantized) == std::ssize(smallest)) {
    throw_input_error(
        "No layer of this model has a multiple of 4 inputs, which packing needs. Use --scheme "
        "int8.");
  }
  const uint64_t least_bytes = job.choices.bytes_of(smallest);
  if (job.options.max_size_bytes.value_or(least_bytes) >= least_bytes) return;
  constexpr uint64_t kMegabyte = 1'000'000;
  throw_input_error(
      "--max-size {} cannot be met: with every layer that can have them in 4 bits, the checkpoint "
      "takes {}. "
      "The nearest is --max-size {}m.",
      format_bytes(*job.options.max_size_bytes), format_bytes(least_bytes),
      divide_up(least_bytes, kMegabyte));
}

// Those that the model wrote for an earlier run.
bool restore_samples(QuantizeJob& job) {
  if (!StagedFolder::was_left_for(job.options.output)) return false;
  StagedFolder folder(job.options.output);
  folder.keep();
  return SavedWork(folder.scratch_path(), job.key).restore(kSavedSamples, [&](Archive& archive) {
    archive(job.samples);
  });
}

// A model's files may be links into other folders, as in the hub's cache.
std::vector<fs::path> input_paths(const QuantizeJob& job, const EngineOptions& engine) {
  const fs::path& architecture = job.plan.report.architecture.path;
  std::vector<fs::path> paths = {architecture.parent_path(), architecture};
  for (const SideFile& file : job.side_files.copied) paths.push_back(file.source);
  for (const fs::path& file : {job.options.calibration, fs::path(engine.chat_template)}) {
    // A pipe lies in no folder.
    std::error_code ignored;
    if (fs::is_regular_file(file, ignored)) paths.push_back(file);
  }
  if (engine.load_format == LoadFormat::kDummy) return paths;
  for (const auto& [name, tensor] : read_checkpoint(*job.plan.source).tensors) {
    if (tensor.file->path() != paths.back()) paths.push_back(tensor.file->path());
  }
  return paths;
}

}  // namespace

QuantizeJob prepare_job(const EngineOptions& engine, const QuantizeOptions& options) {
  // Before any download, and again once the inputs are known.
  check_destination(options.output, options.force, {});
  // No whole context is ever cached, so the plan is not to warn that none fits.
  EngineOptions planned = engine;
  planned.max_model_len = 1;
  planned.max_num_seqs = 1;
  QuantizeJob job = {.options = options, .plan = plan_model(planned)};
  // The plan has dropped the windows that its context never passes, but samples do.
  job.plan.report.architecture = read_architecture(*job.plan.source, options.sample_tokens);
  const ModelReport& model = job.plan.report;
  if (model.quantization.dialect != Dialect::kNone || model.quantization.fp8_kv_cache) {
    refuse_quantized(engine.model, model.quantization.description);
  }
  check_memory(model, options);
  if (!options.scheme && !options.has_budget())
    job.options.scheme = usual_scheme(model.architecture);
  job.output = plan_output(job.plan, engine.load_format, job.options);
  job.side_files = find_side_files(*job.plan.source);
  const std::vector<fs::path> inputs = input_paths(job, engine);
  check_destination(options.output, options.force, inputs);
  for (const SideFile& file : job.side_files.copied) {
    if (file.name == kOriginalCard) job.card = read_card_metadata(file.source);
  }

  job.weights = open_planned_weights(job.plan, engine.load_format);
  if (options.has_budget()) plan_budget(job);
  check_weights(job);
  job.text = std::make_unique<ModelText>(engine, job.plan);
  if (!options.calibration.empty()) job.samples = make_samples(job);
  job.key = key_of_work(job, engine, inputs);
  if (options.calibration.empty() && !restore_samples(job)) job.samples = make_samples(job);
  job.provenance = provenance_of(job, engine);
  return job;
}

}  // namespace octavo
