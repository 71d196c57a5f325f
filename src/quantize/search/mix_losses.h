// Estimates what each group of layers adds to the KL in 4 bits.
//
// Measuring each at the logits would take time that grows with the square of the layers. So a group
// is measured at its own layer's output. Only a few sets of groups are followed to the logits: each
// band of layers, and each kind of group. They say what such an error costs.
#pragma once

#include <functional>
#include <map>

#include "quantize/calibration/stream_runner.h"
#include "quantize/quantize_job.h"
#include "quantize/rounding/tensor_set.h"

namespace octavo {

class MixLosses {
 public:
  MixLosses(const QuantizeJob& job, const StreamRunner& runner);

  // For each layer in turn. `rounded` has all its groups in their smallest forms, and
  // alone(index) gives the layer with only that group so. Returns the layer's output error.
  double add_layer(int layer, Stage& exact, TensorSet rounded, IndexRange groups,
                   const std::function<TensorSet(int)>& alone);
  // After the last layer: one for each group.
  std::vector<double> losses() const;

  void pass(Archive& archive) { archive(exact_rows_, set_rows_, errors_); }

 private:
  // Later positions count relative to their stream. The first may grow a hundredfold and shrink
  // again, and its error stays.
  struct Error {
    double first = 0;
    double later = 0;
  };

  Error error_of(const Residuals& rows) const;
  size_t band_of(int layer) const;
  size_t kind_of(const MixGroup& group) const;
  // Scales the groups' errors until those of each set add up to its KL.
  std::vector<double> share_out(std::span<const Error> kls, double Error::* part) const;

  const QuantizeJob& job_;
  const Architecture& architecture_;
  const StreamRunner& runner_;
  Windows probe_;
  Residuals exact_rows_;
  // The ends of the kinds' names, and their places among the sets.
  std::map<std::string, size_t> kinds_;
  // The kinds, and then the bands that have begun.
  std::vector<Residuals> set_rows_;
  std::vector<Error> errors_;
};

}  // namespace octavo
