#include "backend/cpu/experts.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "backend/cpu/top_values.h"

namespace octavo::cpu {
namespace {

// Enough to give each of 256 experts a few full tiles. More would only cost memory.
constexpr int kPassTokens = 1024;

}  // namespace

void ExpertsOp::reserve_rows(int rows) {
  max_tokens_ = std::clamp(rows, max_tokens_, kPassTokens);
  reserve();
}

void ExpertsOp::reserve_for(const PackedExperts& layer) {
  const ExpertsSpec& spec = layer.spec();
  max_choices_ = std::max(max_choices_, spec.chosen + 1);
  for (int expert = 0; expert < layer.count(); ++expert) {
    linear_.reserve_for(layer.at(expert).gate_up);
    linear_.reserve_for(layer.at(expert).down);
    max_hidden_ = std::max(max_hidden_, layer.at(expert).gate_up.inputs);
    max_width_ = std::max(max_width_, layer.at(expert).down.inputs);
  }
  pairs_.resize(std::max<size_t>(pairs_.size(), layer.count()));
  busy_experts_.reserve(layer.count());
  jobs_.reserve(layer.count());
  best_.reserve(context_.pool.threads(), spec.chosen);
  odds_.reserve(context_.pool.threads(), spec.routed_count);
  reserve();
}

void ExpertsOp::reserve() {
  if (max_choices_ == 0) return;
  const int pairs = max_tokens_ * max_choices_;
  linear_.reserve_rows(pairs);
  normalized_.reserve(max_tokens_, max_hidden_);
  choices_.reserve(max_tokens_, max_choices_);
  pair_tokens_.resize(pairs);
  first_pairs_.reserve(pairs);
  activated_.reserve(pairs, max_width_);
  results_.reserve(pairs, max_hidden_);
}

void ExpertsOp::run(const HostActivations& in, std::span<const int32_t> first_rows,
                    const HostActivations& scores, const PackedExperts& layer, HostActivations& out,
                    Epilogue epilogue) {
  const std::optional<RmsNorm>& norm = layer.spec().input_norm;
  out.set_rows(in.rows());
  for (int first = 0; first < in.rows(); first += kPassTokens) {
    const int tokens = std::min(kPassTokens, in.rows() - first);
    context_.pool.for_each(tokens, [&](int token, int thread) {
      context_.normalize(in.row(first + token), norm, normalized_.data(token));
      route(scores.row(first + token), layer, token, thread);
    });
    group_by_expert(layer, tokens);
    list_first_pairs(first_rows, {first, tokens});
    for (std::span<const int> rest = busy_experts_; !rest.empty();) {
      // Those of one type together, since only they can be read as streams.
      const auto is_like_first = [&](int expert) {
        return layer.at(expert).down.dtype == layer.at(rest.front()).down.dtype;
      };
      const size_t count = std::min<size_t>(
          std::ranges::find_if_not(rest, is_like_first) - rest.begin(), layer.capacity());
      run_experts(layer, rest.first(count));
      rest = rest.subspan(count);
    }
    context_.pool.for_each(tokens, [&](int token, int /*thread*/) {
      combine(token, out.row(first + token), epilogue);
    });
  }
}

void ExpertsOp::route(std::span<const float> scores, const PackedExperts& layer, int token,
                      int thread) const {
  const ExpertsSpec& spec = layer.spec();
  const std::span<Choice> choices = choices_of(token);
  std::ranges::fill(choices, Choice{.expert = -1});
  if (!context_.vectors.all_finite(scores)) {
    choices.front() = {.expert = 0, .weight = std::nanf("")};
    return;
  }

  const std::span<const float> routed = scores.first(spec.routed_count);
  const std::span<int32_t> best = best_.row(thread).first(spec.chosen);
  find_largest(context_.vectors, routed, best);
  float* odds = odds_.data(thread);
  double total = context_.vectors.exp_sum(routed, routed[best.front()], 1, odds);
  if (spec.renormalize) {
    total = 0;
    for (const int expert : best) total += odds[expert];
  }
  for (int place = 0; place < spec.chosen; ++place) {
    const int own = best[place] - spec.first_expert;
    if (own < 0 || own >= layer.routed_here()) continue;
    choices[place] = {.expert = own, .weight = static_cast<float>(odds[best[place]] / total)};
  }
  if (spec.shared) {
    choices.back() = {.expert = layer.routed_here(), .weight = 1 / (1 + std::exp(-scores.back()))};
  }
}

void ExpertsOp::group_by_expert(const PackedExperts& layer, int tokens) {
  const auto for_each_choice = [&](const auto& visit) {
    for (int token = 0; token < tokens; ++token) {
      for (Choice& choice : choices_of(token)) {
        if (choice.expert >= 0) visit(token, choice, pairs_[choice.expert]);
      }
    }
  };
  std::ranges::fill(pairs_, IndexRange{});
  for_each_choice([](int /*token*/, Choice& /*choice*/, IndexRange& pairs) { ++pairs.count; });

  // Those in memory come first, so that none is pushed out before its turn.
  busy_experts_.clear();
  int rows = 0;
  for (const bool resident : {true, false}) {
    for (int expert = 0; expert < layer.count(); ++expert) {
      if (pairs_[expert].count == 0 || layer.at(expert).resident() != resident) continue;
      busy_experts_.push_back(expert);
      pairs_[expert].first = rows;
      rows += std::exchange(pairs_[expert].count, 0);
    }
  }
  for_each_choice([&](int token, Choice& choice, IndexRange& pairs) {
    choice.pair = pairs.first + pairs.count++;
    pair_tokens_[choice.pair] = token;
  });
}

void ExpertsOp::list_first_pairs(std::span<const int32_t> first_rows, IndexRange tokens) {
  first_pairs_.clear();
  for (const int row : first_rows) {
    if (row < tokens.first || row >= tokens.first + tokens.count) continue;
    for (const Choice& choice : choices_of(row - tokens.first)) {
      if (choice.expert >= 0) first_pairs_.push_back(choice.pair);
    }
  }
  std::ranges::sort(first_pairs_);
}

void ExpertsOp::run_experts(const PackedExperts& layer, std::span<const int> experts) {
  layer.make_resident(experts, packer_);
  const auto jobs_of = [&](PackedLinear PackedExpert::* matrix) -> std::span<const LinearJob> {
    jobs_.clear();
    for (const int expert : experts) {
      jobs_.push_back({&(layer.at(expert).*matrix), pairs_[expert].first, pairs_[expert].count});
    }
    return jobs_;
  };
  linear_.run_jobs(normalized_, pair_tokens_, first_pairs_, jobs_of(&PackedExpert::gate_up),
                   activated_, Epilogue::kStore);
  linear_.run_jobs(activated_, {}, first_pairs_, jobs_of(&PackedExpert::down), results_,
                   Epilogue::kStore);
}

void ExpertsOp::combine(int token, std::span<float> out, Epilogue epilogue) const {
  // The token's input is no longer needed.
  const std::span<float> sum(normalized_.data(token), round_up<size_t>(out.size(), kTileColumns));
  std::ranges::fill(sum, 0.0F);
  for (const Choice& choice : choices_of(token)) {
    if (choice.expert >= 0)
      context_.vectors.blend(sum, 1, results_.data(choice.pair), choice.weight);
  }
  if (epilogue == Epilogue::kAddResidual) context_.vectors.blend(sum, 1, out.data(), 1);
  std::ranges::copy(sum.first(out.size()), out.begin());
}

}  // namespace octavo::cpu
