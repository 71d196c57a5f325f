#include "loader/memory_shares.h"

#include <map>

#include "base/log.h"
#include "base/printable.h"
#include "loader/model_plan.h"

namespace octavo {
namespace {

struct DeviceTotals {
  uint64_t weight_bytes = 0;
  uint64_t further_bytes = 0;
};

// Empty for the host's.
std::string memory_of(const ModelReport& report) {
  return report.gpu && !report.gpu->shares_host_memory ? report.gpu->id() : "";
}

}  // namespace

void share_memory(std::span<EngineOptions* const> models, uint64_t other_bytes) {
  std::vector<ModelReport> reports;
  std::map<std::string, DeviceTotals> devices = {{"", {other_bytes}}};
  for (const EngineOptions* options : models) {
    // Loading plans again, and says what there is to say.
    const QuietLog quiet;
    const ModelReport& report = reports.emplace_back(plan_model(*options).report);
    DeviceTotals& totals = devices[memory_of(report)];
    totals.weight_bytes += report.weight_bytes;
    totals.further_bytes += report.needed_bytes - report.weight_bytes;
  }
  for (size_t i = 0; i < models.size(); ++i) {
    const ModelReport& report = reports[i];
    const DeviceTotals& totals = devices[memory_of(report)];
    if (totals.weight_bytes > report.available_bytes) {
      throw_input_error(
          "The models' weights need {} together, and {} is free for {}. Serve fewer, or make them "
          "smaller with `quantization` or `resident-experts`.",
          format_bytes(totals.weight_bytes), format_bytes(report.available_bytes),
          models[i]->model);
    }
    const double share = static_cast<double>(report.needed_bytes - report.weight_bytes) /
                         static_cast<double>(totals.further_bytes);
    const auto spare = static_cast<double>(report.available_bytes - totals.weight_bytes);
    models[i]->memory_share_bytes = report.weight_bytes + static_cast<uint64_t>(share * spare);
  }
}

}  // namespace octavo
