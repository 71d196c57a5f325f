#pragma once

#include <span>

#include "engine/request.h"

namespace octavo {

struct RequestLimits {
  int max_model_len = 0;
  int vocab_size = 0;
  std::span<const TokenId> eos_token_ids;
};

// Throws a RequestError.
void validate_request(const Request& request, const RequestLimits& limits);

}  // namespace octavo
