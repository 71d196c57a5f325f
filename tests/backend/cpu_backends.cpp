#include "backend/conformance.h"
#include "backend/cpu/cpu_backend.h"
#include "backend/tested_isas.h"

namespace octavo {

std::vector<TestedBackend> tested_backends() {
  std::vector<TestedBackend> backends;
  for (const Isa isa : tested_isas()) {
    const auto make = [isa](const Numerics& numerics, int threads) {
      return make_cpu_backend(numerics, isa, threads);
    };
    backends.push_back(
        {.name = std::string(name_of(isa)), .make = make, .reads_experts_late = true});
  }
  return backends;
}

}  // namespace octavo
