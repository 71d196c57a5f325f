// The text that calibrates a model, and the text that judges the result.
#pragma once

#include <span>

#include "checkpoint/archive.h"
#include "eval/windows.h"
#include "loader/engine_options.h"
#include "model/architecture.h"

namespace octavo {

struct QuantizeJob;

// They share no token of the text.
struct Samples {
  Windows calibration;
  Windows held_out;
  // Of the calibration file, if there is one.
  std::string file_sha256;

  void pass(Archive& archive) {
    archive(calibration.context, calibration.tokens, held_out.context, held_out.tokens);
  }
};

// From the options' calibration file, or written by the model. Throws an InputError.
Samples make_samples(const QuantizeJob& job);

// Throws an InputError if there is no token, or one that the model lacks.
void check_tokens(std::span<const TokenId> tokens, const Architecture& architecture);

}  // namespace octavo
