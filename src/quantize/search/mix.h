// The choices that a budget has: for each group of layers, one of a few forms.
#pragma once

#include <array>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "quantize/output/output_plan.h"

namespace octavo {

// Smallest first. The inputs stay unrounded, as in W4A16 and W8A16.
enum Form { kCoarse4Bits, kFine4Bits, k8Bits, kUnquantized };
inline constexpr int kRoundedForms = kUnquantized;

// Linear layers that engines want in one scheme.
struct MixGroup {
  bool has(int form) const { return form == kUnquantized || schemes[form].has_value(); }
  // Such as "4 bits in groups of 128".
  std::string describe(Form form) const;

  int layer = 0;
  std::vector<std::string> modules;
  // The module that holds them, if they are routed experts.
  std::string experts;
  // Empty where the sizes do not divide.
  std::array<std::optional<LayerScheme>, kRoundedForms> schemes;
  std::array<uint64_t, kRoundedForms + 1> bytes{};
  // What each form is expected to add to the KL.
  std::array<double, kRoundedForms + 1> losses{};
};

// A form for each group.
using Mix = std::vector<Form>;

class MixChoices {
 public:
  MixChoices() = default;
  // `side_bytes` are those of the files beside the weights.
  MixChoices(const Architecture& architecture, WeightReader& weights, const OutputPlan& output,
             uint64_t side_bytes);

  // Of the whole folder, at most.
  uint64_t bytes_of(const Mix& mix) const;
  double loss_of(const Mix& mix) const;
  Mix smallest() const;
  // The one that is expected to lose least, of that size or less, or else the smallest.
  Mix best_within(uint64_t size_bytes) const;
  // The smallest that is expected to lose no more.
  Mix smallest_losing(double loss) const;
  CheckpointFormat format_of(const Mix& mix, CheckpointFormat format) const;

  // In the order of their layers.
  std::vector<MixGroup> groups;

 private:
  struct Upgrade {
    size_t group;
    Form form;
  };

  // By their gain for each byte, best first.
  std::vector<Upgrade> upgrades() const;

  uint64_t other_bytes_ = 0;
};

}  // namespace octavo
