#include "quantize/calibration/input_recorder.h"

#include <bit>

#include "base/random.h"

namespace octavo {

void raise_maxima(std::span<const float> values, float* maxima) {
  for (size_t i = 0; i < values.size(); ++i) {
    maxima[i] = std::bit_cast<float>(
        std::max(std::bit_cast<int32_t>(maxima[i]), std::bit_cast<int32_t>(std::abs(values[i]))));
  }
}

std::span<const float> normalized(const Workers& workers, std::span<const float> values,
                                  const std::optional<RmsNorm>& norm, std::span<float> room) {
  if (!norm) return values;
  workers.vectors.rms_norm(values, norm->gains.data(), norm->epsilon, room.data());
  return room;
}

float importance(const Workers& workers, std::span<const float> residual) {
  const float energy = workers.vectors.dot(residual, residual.data());
  return std::isnormal(energy) ? 1 / std::sqrt(energy) : 0;
}

float TokenChoice::weight_of(const Workers& workers, const Activations* residual, int row) const {
  constexpr float kFirstWeight = 4;
  const bool is_first = shares.is_thorough && starts_sequence && row == 0;
  // A first token's stream may be huge, but only for a while.
  const int measured = is_first ? count - 1 : row;
  return (is_first ? kFirstWeight : 1) *
         (residual != nullptr ? importance(workers, host(*residual).row(measured)) : 1);
}

std::vector<RowUse> TokenChoice::uses(const Workers& workers, const Activations* residual) const {
  constexpr uint64_t kSeed = 1;
  std::vector<RowUse> all(count);
  for (int row = 0; row < count; ++row) {
    const double draw = random_fraction(kSeed, first + row);
    if (draw >= shares.gram && !(shares.is_thorough && starts_sequence && row == 0)) continue;
    all[row] = {.gram = true,
                .example = draw < shares.examples,
                .weight = weight_of(workers, residual, row)};
  }
  return all;
}

InputRecorder::InputRecorder(Workers& workers, const LinearSpec& spec, InputStatistics& statistics)
    : workers_(workers),
      statistics_(statistics),
      norm_(spec.input_norm),
      origin_(spec.parts.front().origin) {
  statistics_ = InputStatistics(spec.inputs());
}

void InputRecorder::record(const Activations& in, std::span<const RowUse> uses) const {
  add_maxima(host(in));
  FloatMatrix chosen = {.columns = host(in).width()};
  chosen.resize(static_cast<int>(std::ranges::count_if(uses, &RowUse::gram)));
  int next = 0;
  for (int row = 0; row < host(in).rows(); ++row) {
    if (!uses[row].gram) continue;
    const std::span<float> kept = chosen.row(next++);
    std::ranges::transform(normalized(workers_, host(in).row(row), norm_, kept), kept.begin(),
                           [weight = uses[row].weight](float value) { return value * weight; });
    std::vector<float>& examples = statistics_.examples.values;
    if (uses[row].example) examples.insert(examples.end(), kept.begin(), kept.end());
  }
  statistics_.add_products(workers_, chosen);
}

// A maximum is the same in any order, so threads can split the tokens.
void InputRecorder::add_maxima(const cpu::HostActivations& in) const {
  // Each thread has a row of maxima, and then one of room.
  FloatMatrix own = {.columns = in.width()};
  own.resize(2 * workers_.pool.threads());
  workers_.pool.for_each(in.rows(), [&](int row, int thread) {
    raise_maxima(normalized(workers_, in.row(row), norm_, own.row(2 * thread + 1)),
                 own.row(2 * thread).data());
  });
  for (int row = 0; row < own.rows(); row += 2)
    raise_maxima(own.row(row), statistics_.maxima.data());
  if (workers_.vectors.all_finite(statistics_.maxima)) return;
  throw_input_error("{}: the activations there overflow. The checkpoint may be damaged.", origin_);
}

}  // namespace octavo
