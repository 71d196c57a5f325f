#pragma once

#include <array>
#include <cstdint>
#include <string_view>

#include "base/tenant_id.h"
#include "ops/adapter_id.h"

namespace octavo {

// Gives each tenant, adapter and `cache_salt` the number under which the prefix cache keeps its
// pages. It is a MAC with a secret of this engine, so a client cannot search for a salt that has
// another's number.
class CacheSalts {
 public:
  CacheSalts();

  uint64_t of(TenantId tenant, AdapterId adapter, std::string_view salt) const;

 private:
  std::array<unsigned char, 32> secret_{};
};

}  // namespace octavo
