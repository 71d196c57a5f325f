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

struct Probe {
  // Which of the fast paths it serves to compare.
  enum class Kind { kInt8Product, k16BitProduct, kNarrowAttention, kRecurrence, kOther };

  std::string name;
  Kind kind = Kind::kOther;
  Numerics numerics;
  // How far it may be from backend/ref.
  double tolerance = 0;
  // The sizes of steps that reach all of its kernels.
  std::span<const int> steps;
  // The results for the tokens of one sequence, from position 0, in steps of these sizes.
  std::function<std::vector<float>(Backend& backend, std::span<const int> steps)> run;
};

// On a GPU they launch every kernel, in every number format.
std::vector<Probe> all_probes();

using MakeBackend = std::function<std::unique_ptr<Backend>(const Numerics& numerics)>;

// In one step.
std::vector<float> run_whole(const Probe& probe, const MakeBackend& make_backend);

struct Agreement {
  // The root mean square of the differences, over that of the wanted values.
  double error = 0;
  // Whether the probe's steps give the bits of one whole step.
  bool same_bits = false;

  // Empty if there is none.
  std::string fault(double tolerance) const;
};

Agreement compare(const Probe& probe, const MakeBackend& make_backend,
                  std::span<const float> wanted);

struct Finding {
  std::string probe;
  double error = 0;
  // Empty if there is none.
  std::string fault;
};

// A finding for each probe.
std::vector<Finding> compare_with_reference(const MakeBackend& make_backend);

}  // namespace octavo
