#include "engine/cache_salts.h"

#include <fmt/core.h>
#include <openssl/evp.h>
#include <openssl/hmac.h>
#include <openssl/rand.h>

#include <cstring>
#include <stdexcept>
#include <string>

namespace octavo {

CacheSalts::CacheSalts() {
  if (::RAND_bytes(secret_.data(), static_cast<int>(secret_.size())) != 1) {
    throw std::runtime_error("OpenSSL has no random numbers.");
  }
}

uint64_t CacheSalts::of(TenantId tenant, AdapterId adapter, std::string_view salt) const {
  const std::string text =
      fmt::format("{}:{}:{}", static_cast<uint32_t>(tenant), static_cast<int32_t>(adapter), salt);
  std::array<unsigned char, EVP_MAX_MD_SIZE> mac{};
  if (::HMAC(::EVP_sha256(), secret_.data(), static_cast<int>(secret_.size()),
             reinterpret_cast<const unsigned char*>(text.data()), text.size(), mac.data(),
             nullptr) == nullptr) {
    throw std::runtime_error("OpenSSL could not compute an HMAC.");
  }
  uint64_t number = 0;
  std::memcpy(&number, mac.data(), sizeof number);
  return number;
}

}  // namespace octavo
