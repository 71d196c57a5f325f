// The arithmetic that the reference operations share. Sums are in double precision.
#pragma once

#include <optional>
#include <span>
#include <vector>

#include "ops/weights.h"

namespace octavo::ref {

using Row = std::vector<float>;

double dot(std::span<const float> a, std::span<const float> b);

double sigmoid(double x);
double silu(double x);
double activated(Activation activation, double x);

// Values i and i + n turn by the angles, which are n cosines and then n sines.
Row turned(Row head, const Row& angles);

Row normalized(Row row, const std::optional<RmsNorm>& norm);

// Pads with zeros to whole blocks, and multiplies each by a normalised Hadamard matrix.
Row rotated(Row row, int width);

// The values after a round trip through `dtype`. Int8 has one scale for the row, and so has FP8
// unless it is given one.
Row rounded(Row row, DType dtype, std::optional<float> fp8_scale = {});

Row rounded(Row row, const InputRounding& rounding);

// The places of all values, largest first, and the earlier of equal ones first.
std::vector<int> ranking(const Row& values);

bool all_finite(const Row& values);

}  // namespace octavo::ref
