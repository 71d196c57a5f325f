#pragma once

#include <cerrno>
#include <filesystem>
#include <string>
#include <system_error>
#include <vector>

namespace octavo {

// Of the system call that has just failed.
inline std::error_code last_error() { return {errno, std::generic_category()}; }

// The names in a folder, sorted. After an error, those that were read before it.
std::vector<std::string> list_folder(const std::filesystem::path& folder, std::error_code& error);

}  // namespace octavo
