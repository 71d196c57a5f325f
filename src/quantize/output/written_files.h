// Tells the files that `quantize` wrote in a folder from those that someone else put there.
#pragma once

#include <filesystem>
#include <set>
#include <string>

namespace octavo {

// Leaves a record of what a finished checkpoint holds in its folder.
void record_written_files(const std::filesystem::path& folder);

// Whether a loader would take a file of this name for a model's config or weights.
bool is_model_name(const std::string& name);

// Whether `quantize` wrote a checkpoint there, and no other weights have taken its place.
bool is_written_checkpoint(const std::filesystem::path& folder);

// The names at the top of such a checkpoint that are still as `quantize` wrote them.
std::set<std::string> find_written_files(const std::filesystem::path& folder);

}  // namespace octavo
