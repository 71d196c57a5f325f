#pragma once

#include <filesystem>

#include "eval/windows.h"
#include "loader/model_text.h"

namespace octavo {

// Every whole window of a plain text, or of a file of records.
// Throws an InputError that names the file and line.
Windows read_calibration_file(const std::filesystem::path& path, const ModelText& model,
                              int context, std::string& sha256);

}  // namespace octavo
