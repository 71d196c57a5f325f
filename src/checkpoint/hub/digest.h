#pragma once

#include <filesystem>
#include <string>
#include <string_view>

namespace octavo {

// Forty hexadecimal digits, as a commit has.
bool is_sha1(std::string_view text);
bool is_sha256(std::string_view text);

// In hexadecimal.
std::string sha256_of(std::string_view text);

// The hub's ETag is a large file's SHA-256 or a small file's Git blob SHA-1. An ETag of any other
// form, from a mirror, says nothing and matches every file. `label` is shown with the progress.
bool matches_etag(const std::filesystem::path& path, std::string_view etag, std::string label);

}  // namespace octavo
