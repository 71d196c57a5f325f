#pragma once

#include "checkpoint/safetensors.h"

namespace octavo {

// The matrices that lie wholly in zeros at the end of a file, each with the message for a model
// that needs it not to be zero.
using ZeroedMatrices = std::map<std::string, std::string>;

// A downloader that sizes a file first leaves zeros wherever it broke off, under a valid header.
// This throws an InputError that names the tensor where such a stretch cuts a row, and ends a file
// or fills over 1/256 of it and 1 MiB. It reads a few hundred small samples of a healthy file.
ZeroedMatrices find_zeroed_weights(const TensorMap& tensors);

}  // namespace octavo
