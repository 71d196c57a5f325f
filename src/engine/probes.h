// Small runs of each operation on fixed random data, for holding one back end to another on the
// user's own device.
#pragma once

#include <functional>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "ops/backend.h"
#include "ops/numerics.h"

namespace octavo {

inline constexpr int kProbeTokens = 145;

struct Probe {
  // Which twins it reaches.
  enum class Kind { kInt8Product, k16BitProduct, kNarrowAttention, kOther };

  std::string name;
  Kind kind = Kind::kOther;
  Numerics numerics;
  // How far it may be from backend/ref.
  double tolerance = 0;
  // The results for kProbeTokens tokens of one sequence, which come in steps of these sizes.
  std::function<std::vector<float>(Backend& backend, std::span<const int> steps)> run;
};

std::vector<Probe> all_probes();

using MakeBackend = std::function<std::unique_ptr<Backend>(const Numerics& numerics)>;

// In one step.
std::vector<float> run_whole(const Probe& probe, const MakeBackend& make_backend);

struct Agreement {
  // The root mean square of the differences, over that of the wanted values.
  double error = 0;
  // Whether steps of 1 to 5 and 64 tokens give the bits of one whole step.
  bool same_bits = false;

  // Empty if there is none.
  std::string fault(double tolerance) const;
};

Agreement compare(const Probe& probe, const MakeBackend& make_backend,
                  std::span<const float> wanted);

}  // namespace octavo
