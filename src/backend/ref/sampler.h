#pragma once

#include "backend/ref/numbers.h"
#include "ops/backend.h"

namespace octavo::ref {

SampleResult sample(Row logits, const SampleRow& row);

}  // namespace octavo::ref
