#include "quantize/output/provenance.h"

#include "base/printable.h"
#include "checkpoint/hub/digest.h"

namespace octavo {
namespace {

namespace fs = std::filesystem;

// All that steer the layers' forms, but the text.
std::string recipe_flags(const QuantizeJob& job, const EngineOptions& engine) {
  const QuantizeOptions& options = job.options;
  std::string flags;
  if (options.scheme) {
    flags += fmt::format(" --scheme {} --format {}", name_of(*options.scheme),
                         name_of(job.output.format.dialect));
  }
  flags += fmt::format(" --samples {} --sample-tokens {}", options.samples, options.sample_tokens);
  for (const std::string& glob : options.exclude) flags += " --exclude " + shell_word(glob);
  if (!engine.chat_template.empty()) {
    flags += " --chat-template " + shell_word(fs::path(engine.chat_template).filename().string());
  }
  if (engine.load_format == LoadFormat::kDummy) flags += " --load-format dummy";
  return flags;
}

}  // namespace

Provenance provenance_of(const QuantizeJob& job, const EngineOptions& engine) {
  const QuantizeOptions& options = job.options;
  const std::string& name = job.plan.source->name();
  std::error_code error;
  const bool from_hub = !fs::is_directory(name, error);
  Provenance made = {.model = from_hub ? name : fs::canonical(name, error).filename().string(),
                     .from_hub = from_hub,
                     .commit = job.plan.report.commit,
                     .data_name = options.calibration.filename().string(),
                     .data_sha256 = job.samples.file_sha256};
  made.command = fmt::format("octavo quantize {} -o out", shell_word(made.model));
  if (from_hub && !made.commit.empty()) made.command += " --revision " + made.commit;
  if (options.max_size_bytes)
    made.command += fmt::format(" --max-size {}", *options.max_size_bytes);
  if (options.target_kl) made.command += fmt::format(" --target-kl {}", *options.target_kl);
  if (!made.data_name.empty()) made.command += " --calibration " + shell_word(made.data_name);
  made.command += recipe_flags(job, engine);
  return made;
}

std::string key_of_work(const QuantizeJob& job, const EngineOptions& engine,
                        std::span<const fs::path> model_files) {
  const ModelReport& model = job.plan.report;
  std::string text = fmt::format("{} {} {} {}", recipe_flags(job, engine), job.samples.file_sha256,
                                 model.instruction_set, model.gpu ? model.gpu->name : "");
  const auto add = [&](const fs::path& file) {
    std::error_code ignored;
    if (!fs::is_regular_file(file, ignored) || file == job.options.calibration) return;
    text += fmt::format("\n{} {} {}", fs::canonical(file, ignored).string(),
                        fs::file_size(file, ignored),
                        fs::last_write_time(file, ignored).time_since_epoch().count());
  };
  add("/proc/self/exe");
  for (const fs::path& file : model_files) add(file);
  return sha256_of(text);
}

}  // namespace octavo
