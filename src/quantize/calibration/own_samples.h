#pragma once

#include "eval/windows.h"
#include "loader/model_text.h"
#include "quantize/quantize_job.h"

namespace octavo {

// Text that the model writes, in int8 and from fixed seeds: answers in a chat, and continuations.
// Every token needs all layers, so the int8 weights go to a scratch file beside the output.
Windows write_own_samples(const QuantizeJob& job, const ModelText& text, int count);

}  // namespace octavo
