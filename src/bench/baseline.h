#pragma once

#include <filesystem>
#include <map>
#include <string>

namespace octavo::bench {

// What a server answered to the gates' questions.
struct Baseline {
  std::string model;
  // 0 if the needle was not asked.
  int needle_filler_tokens = 0;
  // The SHA-256 of each normalized answer, by the question's name.
  std::map<std::string, std::string> hashes;
};

// Both throw an InputError, also for a baseline that lacks an answer.
Baseline read_baseline(const std::filesystem::path& path);
void write_baseline(const std::filesystem::path& path, const Baseline& baseline);

}  // namespace octavo::bench
