#pragma once

#include <memory>
#include <string>
#include <string_view>

#include "checkpoint/model_source.h"

namespace octavo {

// NAME or ORGANIZATION/NAME, by huggingface_hub's rules.
bool is_hub_id(std::string_view text);

// Resolves the revision once, so that every file comes from the same commit.
std::unique_ptr<ModelSource> open_hub_source(const std::string& id, const HubOptions& options);

}  // namespace octavo
