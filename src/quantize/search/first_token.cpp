#include "quantize/search/first_token.h"

#include <algorithm>
#include <optional>

#include "base/log.h"

namespace octavo {
namespace {

constexpr size_t kFirstTokens = 32;
// The first position is at fault above both of these. Running such a model in BF16 can itself cost
// nearly the first.
constexpr double kFaultyKl = 0.3;
constexpr double kFaultyTimesUsual = 10;
// The aim lies below the limit, since other first tokens than those tried have to meet it too.
constexpr double kAimedShare = 0.5;
// Where the aim is out of reach, a loss this near to the least is not worth further bytes.
constexpr double kNearLeast = 1.25;
constexpr double kMaxGrowth = 0.15;

// The first sample's first token, which a template may put before every chat, and different ones
// from all over the text.
std::vector<TokenId> choose_tokens(std::span<const TokenId> text) {
  std::vector<TokenId> tokens;
  for (size_t i = 0; i < kFirstTokens; ++i) {
    const auto rest = text.subspan(i * text.size() / kFirstTokens);
    const auto fresh = std::ranges::find_if(
        rest, [&](TokenId token) { return std::ranges::count(tokens, token) == 0; });
    if (fresh != rest.end()) tokens.push_back(*fresh);
  }
  return tokens;
}

class FirstTokenProbe {
 public:
  FirstTokenProbe(const QuantizeJob& job, const StreamRunner& runner, const WrittenWeights& weights)
      : job_(job),
        architecture_(job.plan.report.architecture),
        runner_(runner),
        plans_(weights.plans),
        written_(open_written_weights(job, weights.folder)),
        tokens_(choose_tokens(job.samples.calibration.tokens)),
        exact_({runner.embed(*job.weights, {.context = 1, .tokens = tokens_})}) {
    for_each_layer("Trying first tokens", architecture_, [&](int layer) {
      Residuals rows = exact_.back();
      load(*job.weights, layer, kExactNumerics).run_apart(tokens_, rows);
      exact_.push_back(std::move(rows));
    });
  }

  int tokens() const { return static_cast<int>(tokens_.size()); }

  double kl_as_written() const {
    Residuals rows = exact_.front();
    for_each_layer("Trying first tokens", architecture_, [&](int layer) {
      load(*written_, layer, kExactNumerics).run_apart(tokens_, rows);
    });
    return kl_of({rows}).front();
  }

  // The KL with none of `groups` in 16 bits, with the first, with the first two, and so on.
  std::vector<double> kl_with_more_and_more(std::span<const ModuleGroup> groups) const {
    const Numerics stated = stated_numerics(job_.output.format);
    std::vector<Residuals> streams(groups.size() + 1, exact_.front());
    for_each_layer("Trying first tokens", architecture_, [&](int layer) {
      MixedLayer mixed(job_, *written_, layer, plans_[layer]);
      std::optional<Stage> stage;
      for (size_t count = 0; count < streams.size(); ++count) {
        if (count == 0 || groups[count - 1].layer == layer) {
          stage.reset();
          TensorSet tensors = mixed.with_16_bits(groups.first(count));
          stage.emplace(load(tensors, layer, stated));
        }
        runner_.check_stop();
        stage->run_apart(tokens_, streams[count]);
      }
    });
    return kl_of(std::move(streams));
  }

  // The groups that do most harm for their size, as many as the checkpoint may grow by.
  //
  // Each is measured as the only one in 8 bits. As the only one in 16, it would seem to gain
  // nothing while another still spoils the prediction.
  std::vector<ModuleGroup> worst_groups() const {
    std::vector<ModuleGroup> groups;
    std::vector<Residuals> streams;
    for_each_layer("Finding massive activations", architecture_, [&](int layer) {
      advance_exactly(layer, streams);
      MixedLayer mixed(job_, *written_, layer, plans_[layer]);
      const std::vector<ModuleGroup> own = mixed.groups();
      for (int index = 0; index < std::ssize(own); ++index) {
        std::vector<ModuleGroup> others = own;
        others.erase(others.begin() + index);
        TensorSet tensors = mixed.with_16_bits(others);
        load(tensors, layer, {.mode = Numerics::Mode::kCheckpoint, .kv_cache = DType::kFloat32})
            .run_apart(tokens_, streams.emplace_back(exact_[layer]));
        groups.push_back(own[index]);
      }
    });
    return fitting_first(groups, kl_of(std::move(streams)));
  }

 private:
  Stage load(WeightReader& weights, int layer, const Numerics& numerics) const {
    return runner_.load_layer(weights, layer, numerics, tokens());
  }

  void advance_exactly(int layer, std::span<Residuals> streams) const {
    Stage stage = load(*job_.weights, layer, kExactNumerics);
    for (Residuals& rows : streams) {
      runner_.check_stop();
      stage.run_apart(tokens_, rows);
    }
  }

  // The head does not mind positions, so the rows are scored as one window. A window's last row is
  // not scored, so one is added.
  std::vector<double> kl_of(std::vector<Residuals> streams) const {
    Windows window = {.context = tokens() + 1, .tokens = tokens_};
    window.tokens.push_back(tokens_.front());
    streams.push_back(exact_.back());
    for (Residuals& rows : streams)
      rows.resize(window.tokens.size() * architecture_.passed_width());
    const auto others = std::span(streams).first(streams.size() - 1);
    return runner_.divergences(*job_.weights, window, streams.back(), others);
  }

  std::vector<ModuleGroup> fitting_first(std::span<const ModuleGroup> groups,
                                         std::span<const double> kls) const {
    std::vector<std::pair<double, size_t>> by_harm(groups.size());
    for (size_t i = 0; i < groups.size(); ++i) {
      by_harm[i] = {-kls[i] / static_cast<double>(groups[i].added_bytes), i};
    }
    std::ranges::sort(by_harm);
    auto room_bytes =
        static_cast<uint64_t>(kMaxGrowth * static_cast<double>(written_->stored_bytes()));
    std::vector<ModuleGroup> fitting;
    for (const auto& [harm, index] : by_harm) {
      if (groups[index].added_bytes > room_bytes) continue;
      room_bytes -= fitting.emplace_back(groups[index]).added_bytes;
    }
    return fitting;
  }

  const QuantizeJob& job_;
  const Architecture& architecture_;
  const StreamRunner& runner_;
  const std::vector<LayerPlan>& plans_;
  std::unique_ptr<WeightReader> written_;
  std::vector<TokenId> tokens_;
  // The original model's stream before each layer, and after the last.
  std::vector<Residuals> exact_;
};

double limit_beside(double usual_kl) { return std::max(kFaultyKl, kFaultyTimesUsual * usual_kl); }

}  // namespace

FirstTokenLoss measure_first_token(const QuantizeJob& job, const StreamRunner& runner,
                                   const std::filesystem::path& folder, double usual_kl) {
  const WrittenWeights weights = {folder};
  const FirstTokenProbe probe(job, runner, weights);
  const double kl = probe.kl_as_written();
  if (kl > limit_beside(usual_kl)) {
    log_warning(
        "The prediction after a text's first token is far off (a KL of {:.2f}). Start prompts with "
        "more than one token, or raise the budget.",
        kl);
  }
  return {.tokens = probe.tokens(), .kl_in_8_bits = kl, .kl = kl};
}

FirstTokenChoice choose_for_first_token(const QuantizeJob& job, const StreamRunner& runner,
                                        const WrittenWeights& weights, double usual_kl) {
  const FirstTokenProbe probe(job, runner, weights);
  const double before = probe.kl_with_more_and_more({}).front();
  FirstTokenChoice choice = {
      .loss = {.tokens = probe.tokens(), .kl_in_8_bits = before, .kl = before}};
  const double limit = limit_beside(usual_kl);
  if (before <= limit) return choice;

  choice.groups = probe.worst_groups();
  const std::vector<double> kls = probe.kl_with_more_and_more(choice.groups);
  const double aim = std::max(kAimedShare * limit, kNearLeast * std::ranges::min(kls));
  const auto enough = std::ranges::find_if(kls, [&](double kl) { return kl <= aim; });
  choice.groups.resize(enough - kls.begin());
  choice.loss.kl = *enough;
  if (*enough > limit) {
    log_warning(
        "The prediction after a text's first token is still far off (a KL of {:.2f}) in engines "
        "that follow this checkpoint's numerics. For them, try another --scheme.",
        *enough);
  }
  return choice;
}

}  // namespace octavo
