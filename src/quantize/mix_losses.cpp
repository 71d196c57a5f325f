#include "quantize/mix_losses.h"

namespace octavo {
namespace {

constexpr int kBands = 6;
constexpr int kProbeWindows = 4;
constexpr int kProbeContext = 80;

Windows probe_of(const Windows& held_out) {
  Windows probe = {.context = std::min(kProbeContext, held_out.context)};
  const size_t spare = held_out.tokens.size() - probe.context;
  for (size_t i = 0; i < kProbeWindows; ++i) {
    // Where there are enough samples, each of these starts one.
    const size_t at = std::min(i * held_out.tokens.size() / kProbeWindows, spare);
    const auto first = held_out.tokens.begin() + static_cast<ptrdiff_t>(at);
    probe.tokens.insert(probe.tokens.end(), first, first + probe.context);
  }
  return probe;
}

}  // namespace

MixLosses::MixLosses(const QuantizeJob& job, const StreamRunner& runner)
    : job_(job),
      architecture_(job.plan.report.architecture),
      runner_(runner),
      probe_(probe_of(job.samples.held_out)),
      exact_rows_(runner.embed(*job.weights, probe_)) {}

double MixLosses::add_layer(int layer, Stage& exact, TensorSet rounded, IndexRange groups,
                            const std::function<TensorSet(int)>& alone) {
  const Residuals inputs = exact_rows_;
  const auto band = static_cast<size_t>(layer) * std::min(kBands, architecture_.layer_count()) /
                    architecture_.layer_count();
  if (band == band_rows_.size()) band_rows_.push_back(inputs);
  runner_.advance(exact, probe_, exact_rows_);
  for (size_t earlier = 0; earlier < band; ++earlier)
    runner_.advance(exact, probe_, band_rows_[earlier]);
  const auto run = [&](TensorSet& tensors, Residuals& rows) {
    Stage stage = runner_.load_layer(tensors, layer, kExactNumerics);
    runner_.advance(stage, probe_, rows);
  };
  run(rounded, band_rows_[band]);

  double squares = 0;
  for (int index = groups.first; index < groups.first + groups.count; ++index) {
    TensorSet tensors = alone(index);
    Residuals rows = inputs;
    run(tensors, rows);
    errors_.push_back(error_of(rows));
    errors_.back().band = band;
    squares += errors_.back().later;
  }
  return std::sqrt(squares / static_cast<double>(probe_.tokens.size() - probe_.count()));
}

MixLosses::Error MixLosses::error_of(const Residuals& rows) const {
  const size_t width = architecture_.passed_width();
  Error error;
  for (size_t token = 0; token < probe_.tokens.size(); ++token) {
    const auto [squares, energy] =
        squared_error(std::span(rows).subspan(token * width, width), &exact_rows_[token * width]);
    if (token % probe_.context == 0) {
      error.first += squares;
    } else if (energy > 0) {
      error.later += squares / energy;
    }
  }
  return error;
}

std::vector<double> MixLosses::losses() const {
  const Scores scores =
      runner_.compare(*job_.weights, probe_, exact_rows_, band_rows_, kExactNumerics);
  std::vector<Error> kls(band_rows_.size());
  std::vector<Error> totals = kls;
  for (size_t band = 0; band < kls.size(); ++band) {
    const std::vector<float>& each = scores.models[band].divergence->token_kls;
    const size_t scored = probe_.context - 1;
    for (size_t token = 0; token < each.size(); ++token) {
      (token % scored == 0 ? kls[band].first : kls[band].later) += each[token];
    }
    kls[band].first /= probe_.count() * job_.samples.held_out.context;
    kls[band].later /= static_cast<double>(probe_.count() * (scored - 1));
  }
  for (const Error& error : errors_) {
    totals[error.band].first += error.first;
    totals[error.band].later += error.later;
  }
  const auto share = [](double part, double whole) { return whole > 0 ? part / whole : 0; };
  std::vector<double> losses;
  losses.reserve(errors_.size());
  for (const auto& [first, later, band] : errors_) {
    losses.push_back(kls[band].first * share(first, totals[band].first) +
                     kls[band].later * share(later, totals[band].later));
  }
  return losses;
}

}  // namespace octavo
