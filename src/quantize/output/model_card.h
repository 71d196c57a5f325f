#pragma once

#include <string>

#include "quantize/output/card_metadata.h"
#include "quantize/output/report.h"

namespace octavo {

// The new folder's README.md. `metadata` is from the source's.
std::string model_card(const QuantizeReport& report, CardMetadata metadata);

}  // namespace octavo
