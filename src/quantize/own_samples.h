#pragma once

#include "engine/model_text.h"
#include "eval/windows.h"

namespace octavo {

// Text that the model writes, in int8 and from fixed seeds: answers in a chat, and continuations.
Windows write_own_samples(EngineOptions options, const ModelText& text, int count, int context);

}  // namespace octavo
