#include "quantize/search/mix_search.h"

#include <numeric>

#include "base/printable.h"
#include "quantize/search/first_token.h"

namespace octavo {
namespace {

namespace fs = std::filesystem;

// The share of a target KL that the search aims at.
constexpr double kAim = 0.95;

double mean_squared_step(const QuantizedTensor& tensor) {
  const auto& scales = tensor.scales;
  return std::inner_product(scales.begin(), scales.end(), scales.begin(), 0.0, std::plus<>(),
                            std::multiplies<double>()) /
         static_cast<double>(scales.size());
}

}  // namespace

MixSearch::MixSearch(const QuantizeJob& job, const StreamRunner& runner, const SavedWork& saved)
    : job_(job),
      architecture_(job.plan.report.architecture),
      runner_(runner),
      saved_(saved),
      workers_(job.plan.report.threads),
      choices_(job.choices),
      losses_(job, runner),
      calibration_rows_(runner.embed(*job.weights, job.samples.calibration)),
      exact_rows_(runner.embed(*job.weights, job.samples.held_out)) {}

IndexRange MixSearch::groups_of(int layer) const {
  const auto own = std::ranges::equal_range(choices_.groups, layer, {}, &MixGroup::layer);
  return {static_cast<int>(own.begin() - choices_.groups.begin()), static_cast<int>(own.size())};
}

void MixSearch::try_layer(int layer) {
  LayerQuantizer quantizer(workers_, architecture_, job_.output, *job_.weights, layer);
  const LayerStatistics statistics =
      runner_.advance_observed(quantizer.source(), layer, job_.samples.calibration,
                               calibration_rows_, workers_, shares_for(job_));
  const IndexRange own = groups_of(layer);
  folds_.push_back(quantizer.smoothed_plan(statistics).folds);
  std::vector<TensorSet> forms = quantizer.quantize_in_every_form(
      folds_.back(), statistics, std::span(choices_.groups).subspan(own.first, own.count));
  for (int form = 0; form < kRoundedForms; ++form) forms[form].write(writers_[form]);

  const Mix smallest = choices_.smallest();
  const auto take_smallest = [&](int index, TensorSet& to) {
    for (const std::string& module : choices_.groups[index].modules) {
      to.matrices[module] = forms[smallest[index]].matrices.at(module);
    }
  };
  TensorSet rounded = forms.back();
  for (int index = own.first; index < own.first + own.count; ++index) {
    take_smallest(index, rounded);
    const MixGroup& group = choices_.groups[index];
    std::array<double, kRoundedForms>& noise = noises_.emplace_back();
    for (const std::string& module : group.modules) {
      for (int form = 0; form < kRoundedForms; ++form) {
        if (!group.has(form)) continue;
        const double ratio = mean_squared_step(forms[form].matrices.at(module)) /
                             mean_squared_step(rounded.matrices.at(module));
        if (std::isfinite(ratio)) noise[form] += ratio / static_cast<double>(group.modules.size());
      }
    }
  }
  Stage exact = runner_.load_layer(quantizer.source(), layer, kExactNumerics);
  runner_.advance(exact, job_.samples.held_out, exact_rows_);
  const double error = losses_.add_layer(layer, exact, std::move(rounded), own, [&](int index) {
    TensorSet alone = forms.back();
    take_smallest(index, alone);
    return alone;
  });
  layer_losses_.push_back({architecture_.layers[layer].name, error});
}

void MixSearch::write_forms() {
  const auto folder_of = [&](int form) { return saved_.folder() / std::to_string(form); };
  writers_.reserve(kRoundedForms);
  for (int form = 0; form < kRoundedForms; ++form)
    writers_.emplace_back(folder_of(form), job_.output.format);
  const SavedWork::State state = [&](Archive& archive) {
    archive(done_layers_, is_written_, calibration_rows_, exact_rows_, folds_, layer_losses_,
            noises_, losses_);
    if (is_written_) return;
    for (CheckpointWriter& writer : writers_) archive(writer);
  };
  saved_.restore(kSavedLayers, state);
  saved_.for_each_layer("Quantizing", architecture_.layer_count(), done_layers_, state,
                        [&](int layer) { try_layer(layer); });
  if (!is_written_) {
    saved_.drop(kSavedLayers);
    for (CheckpointWriter& writer : writers_) writer.finish();
    is_written_ = true;
    calibration_rows_ = Residuals();
    saved_.save(kSavedLayers, state);
  }
  for (int form = 0; form < kRoundedForms; ++form)
    readers_.push_back(open_written_weights(job_, folder_of(form)));
}

TensorSet MixSearch::layer_of(const Mix& mix, int layer) const {
  const ModelPart part = {.first_layer = layer, .layers = 1};
  TensorSet mixed(architecture_, *job_.weights, part);
  const std::map<std::string, FoldedMatrix> folded = apply_folds(
      architecture_.dtype, LayerSites(architecture_.layers[layer]), folds_[layer], mixed);
  std::array<std::optional<TensorSet>, kRoundedForms> forms;
  const IndexRange own = groups_of(layer);
  for (int index = own.first; index < own.first + own.count; ++index) {
    const Form form = mix[index];
    if (form != kUnquantized && !forms[form])
      forms[form].emplace(architecture_, *readers_[form], part);
    for (const std::string& module : choices_.groups[index].modules) {
      mixed.matrices[module] =
          form == kUnquantized ? folded.at(module).stored() : forms[form]->matrices.at(module);
    }
  }
  return mixed;
}

Score MixSearch::score(const Mix& mix, const Numerics& numerics) {
  const Windows& held_out = job_.samples.held_out;
  Residuals rows = runner_.embed(*job_.weights, held_out);
  const std::string label = "Trying " + format_bytes(choices_.bytes_of(mix));
  for_each_layer(label.c_str(), architecture_, [&](int layer) {
    TensorSet tensors = layer_of(mix, layer);
    Stage stage = runner_.load_layer(tensors, layer, numerics);
    runner_.advance(stage, held_out, rows);
  });
  Scores scores = runner_.compare(*job_.weights, held_out, exact_rows_, {&rows, 1}, numerics);
  original_ = std::move(*scores.baseline);
  return std::move(scores.models.front());
}

MixSearch::Tried& MixSearch::measure(const Mix& mix) {
  const auto known = std::ranges::find(tried_, mix, &Tried::mix);
  if (known != tried_.end()) return *known;
  return tried_.emplace_back(Tried{mix, score(mix, kServedNumerics)});
}

MixSearch::Tried& MixSearch::measure_fully(const Mix& mix) {
  Tried& tried = measure(mix);
  if (!tried.stated) tried.stated = score(mix, kExactNumerics);
  return tried;
}

const MixSearch::Tried* MixSearch::smallest_passing(double target) const {
  const Tried* best = nullptr;
  for (const Tried& each : tried_) {
    if (each.kl() > target) continue;
    if (best == nullptr || choices_.bytes_of(each.mix) < choices_.bytes_of(best->mix)) best = &each;
  }
  return best;
}

// The KL is taken to lie on a line through the two mixes that came nearest to it. While there is
// only one, the origin stands in.
double MixSearch::loss_that_gives(double kl) const {
  std::vector<std::pair<double, double>> points;
  points.reserve(tried_.size() + 1);
  for (const Tried& each : tried_) points.emplace_back(choices_.loss_of(each.mix), each.kl());
  std::ranges::sort(points, {}, [&](const auto& point) { return std::abs(point.second - kl); });
  points.emplace_back(0, 0);
  const auto [loss, near_kl] = points[0];
  const double slope = (near_kl - points[1].second) / (loss - points[1].first);
  // Noise may tilt the line between two that are close.
  return slope > 0 ? std::max(loss + (kl - near_kl) / slope, 0.0) : loss * kl / near_kl;
}

// The line's guess, unless that is not well between a loss that passed and one that failed. Either
// may be missing.
double MixSearch::next_loss(std::span<const Asked> asked, double target) const {
  constexpr double kMargin = 0.1;
  std::optional<double> passed;
  for (const auto& [loss, tried] : asked) {
    if (tried->kl() <= target) passed = std::max(passed.value_or(0), loss);
  }
  std::optional<double> failed;
  for (const auto& [loss, tried] : asked) {
    if (tried->kl() > target && loss > passed) failed = std::min(failed.value_or(loss), loss);
  }
  const double guess = loss_that_gives(kAim * target);
  if (!failed) return guess > passed ? guess : 2 * *passed;
  if (!passed) return guess < (1 - kMargin) * *failed ? guess : (1 - kMargin) * *failed;
  const double place = (guess - *passed) / (*failed - *passed);
  return std::abs(place - 0.5) <= 0.5 - kMargin ? guess : std::midpoint(*passed, *failed);
}

Mix MixSearch::meet_target(double target) {
  constexpr size_t kRounds = 8;
  constexpr double kNearEnough = 0.88;
  std::vector<Asked> asked;
  for (double loss = kAim * target;;) {
    const Tried& tried = measure(choices_.smallest_losing(loss));
    asked.push_back({loss, &tried});
    while (const Tried* best = smallest_passing(target)) {
      const bool may_shrink = best->kl() < kNearEnough * target && best->mix != choices_.smallest();
      if (may_shrink && asked.size() < kRounds) break;
      if (measure_fully(best->mix).kl() <= target) return best->mix;
    }
    if (loss <= 0 && smallest_passing(target) == nullptr) {
      throw UnmetTarget(
          fmt::format("--target-kl {} cannot be met: one group of layers in 8 bits, with Octavo's "
                      "8-bit head and cache, costs {:.2g}. Ask for more than that.",
                      target, tried.kl()));
    }
    // After those rounds it only looks for any mix that passes.
    const size_t rounds = asked.size();
    loss = rounds < kRounds ? next_loss(asked, target) : rounds < 2 * kRounds ? loss / 2 : 0;
  }
}

void MixSearch::describe(const Tried& kept, QuantizeReport& report) const {
  report.original = original_;
  report.octavo_numerics = kept.served;
  report.checkpoint_numerics = *kept.stated;
  for (const Tried& each : tried_) {
    report.mixes.push_back({choices_.bytes_of(each.mix), each.served.divergence->kl,
                            each.served.divergence->kl_standard_error, &each == &kept});
  }
  std::ranges::sort(report.mixes, {}, &TriedMix::size_bytes);
  // A layer's error was measured with all its groups in their smallest forms.
  report.layers = layer_losses_;
  const Mix smallest = choices_.smallest();
  for (int layer = 0; layer < architecture_.layer_count(); ++layer) {
    const IndexRange own = groups_of(layer);
    double loss = 0;
    double most = 0;
    for (int index = own.first; index < own.first + own.count; ++index) {
      const MixGroup& group = choices_.groups[index];
      loss += group.losses[kept.mix[index]];
      most += group.losses[smallest[index]];
      report.groups.push_back({group.experts.empty() ? group.modules : std::vector{group.experts},
                               group.describe(kept.mix[index]), group.bytes[kept.mix[index]],
                               group.losses[kept.mix[index]]});
    }
    report.layers[layer].relative_error *= most > 0 ? std::sqrt(loss / most) : 0;
  }
}

CheckpointFormat MixSearch::run(const fs::path& folder, QuantizeReport& report) {
  write_forms();
  const std::vector<double> losses = losses_.losses();
  for (size_t i = 0; i < losses.size(); ++i) {
    for (int form = 0; form < kRoundedForms; ++form)
      choices_.groups[i].losses[form] = losses[i] * noises_[i][form];
  }
  const QuantizeOptions& options = job_.options;
  const Tried& kept =
      measure_fully(options.max_size_bytes ? choices_.best_within(*options.max_size_bytes)
                                           : meet_target(*options.target_kl));
  // So that the report shows what other budgets would give.
  if (tried_.size() == 1) {
    const double loss = choices_.loss_of(kept.mix);
    for (const double other : {2 * loss, loss / 2}) measure(choices_.smallest_losing(other));
  }
  describe(kept, report);

  const auto writer = start_weights(job_, folder);
  for_each_layer("Writing", architecture_, [&](int layer) {
    runner_.check_stop();
    layer_of(kept.mix, layer).write(*writer);
  });
  copy_other_tensors(job_, runner_, *writer);
  writer->finish();
  report.quantized_bytes = open_written_weights(job_, folder)->stored_bytes();
  report.first_token = measure_first_token(job_, runner_, folder, kept.kl());
  return choices_.format_of(kept.mix, job_.output.format);
}

}  // namespace octavo
