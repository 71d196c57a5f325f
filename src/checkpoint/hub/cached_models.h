#pragma once

#include <cstdint>
#include <filesystem>
#include <string>
#include <vector>

namespace octavo {

struct CachedModel {
  std::string id;
  // Of all its revisions.
  uint64_t size_bytes = 0;
  // The rest is of `main`, or else of the last snapshot by name.
  std::filesystem::path snapshot;
  // From config.json, or "lora". Empty if there is none.
  std::string model_type;
  // At least one safetensors file. `inspect` downloads none.
  bool has_weights = false;
};

// By id, whichever program downloaded them. Throws an InputError if the folder cannot be read.
std::vector<CachedModel> list_cached_models(const std::filesystem::path& cache_folder);

}  // namespace octavo
