#include "quantize/search/mix_losses.h"

namespace octavo {
namespace {

constexpr int kBands = 5;
constexpr int kProbeWindows = 6;
constexpr int kProbeContext = 72;

Windows probe_of(const Windows& held_out) {
  Windows probe = {.context = std::min(kProbeContext, held_out.context)};
  const size_t spare = held_out.tokens.size() - probe.context;
  for (size_t i = 0; i < kProbeWindows; ++i) {
    const size_t at = std::min(i * held_out.tokens.size() / kProbeWindows, spare);
    const auto first = held_out.tokens.begin() + static_cast<ptrdiff_t>(at);
    probe.tokens.insert(probe.tokens.end(), first, first + probe.context);
  }
  return probe;
}

std::string kind_name(const Architecture& architecture, const MixGroup& group) {
  return group.modules.front().substr(architecture.layers[group.layer].name.size());
}

}  // namespace

MixLosses::MixLosses(const QuantizeJob& job, const StreamRunner& runner)
    : job_(job),
      architecture_(job.plan.report.architecture),
      runner_(runner),
      probe_(probe_of(job.samples.held_out)),
      exact_rows_(runner.embed(*job.weights, probe_)) {
  for (const MixGroup& group : job.choices.groups)
    kinds_.emplace(kind_name(architecture_, group), kinds_.size());
  set_rows_.assign(kinds_.size(), exact_rows_);
}

size_t MixLosses::band_of(int layer) const {
  const int layers = architecture_.layer_count();
  return kinds_.size() + layer * std::min(kBands, layers) / layers;
}

size_t MixLosses::kind_of(const MixGroup& group) const {
  return kinds_.at(kind_name(architecture_, group));
}

double MixLosses::add_layer(int layer, Stage& exact, TensorSet rounded, IndexRange groups,
                            const std::function<TensorSet(int)>& alone) {
  const Residuals inputs = exact_rows_;
  const size_t band = band_of(layer);
  if (band == set_rows_.size()) set_rows_.push_back(inputs);
  runner_.advance(exact, probe_, exact_rows_);
  {
    Stage stage = runner_.load_layer(rounded, layer, kExactNumerics);
    runner_.advance(stage, probe_, set_rows_[band]);
  }
  std::vector<bool> has_passed(band);
  double squares = 0;
  for (int index = groups.first; index < groups.first + groups.count; ++index) {
    TensorSet tensors = alone(index);
    Stage stage = runner_.load_layer(tensors, layer, kExactNumerics);
    Residuals rows = inputs;
    runner_.advance(stage, probe_, rows);
    squares += errors_.emplace_back(error_of(rows)).later;
    const size_t kind = kind_of(job_.choices.groups[index]);
    runner_.advance(stage, probe_, set_rows_[kind]);
    has_passed[kind] = true;
  }
  for (size_t set = 0; set < band; ++set) {
    if (!has_passed[set]) runner_.advance(exact, probe_, set_rows_[set]);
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

std::vector<double> MixLosses::share_out(std::span<const Error> kls, double Error::* part) const {
  constexpr int kRounds = 4;
  const std::vector<MixGroup>& groups = job_.choices.groups;
  std::vector<double> shares(errors_.size());
  std::ranges::transform(errors_, shares.begin(), part);
  for (int step = 0; step < 2 * kRounds; ++step) {
    const auto set_of = [&](size_t i) {
      return step % 2 == 0 ? band_of(groups[i].layer) : kind_of(groups[i]);
    };
    std::vector<double> totals(kls.size());
    for (size_t i = 0; i < shares.size(); ++i) totals[set_of(i)] += shares[i];
    for (size_t i = 0; i < shares.size(); ++i) {
      if (shares[i] > 0) shares[i] *= kls[set_of(i)].*part / totals[set_of(i)];
    }
  }
  return shares;
}

std::vector<double> MixLosses::losses() const {
  const Scores scores =
      runner_.compare(*job_.weights, probe_, exact_rows_, set_rows_, kExactNumerics);
  std::vector<Error> kls(set_rows_.size());
  for (size_t set = 0; set < kls.size(); ++set) {
    const std::vector<float>& each = scores.models[set].divergence->token_kls;
    const size_t scored = probe_.context - 1;
    for (size_t token = 0; token < each.size(); ++token) {
      if (token % scored == 0) {
        kls[set].first +=
            each[token] / static_cast<double>(probe_.count() * job_.samples.held_out.context);
      } else {
        kls[set].later += each[token] / static_cast<double>(probe_.count() * (scored - 1));
      }
    }
  }
  std::vector<double> losses = share_out(kls, &Error::first);
  std::ranges::transform(losses, share_out(kls, &Error::later), losses.begin(), std::plus());
  return losses;
}

}  // namespace octavo
