#pragma once

#include <cstdint>
#include <filesystem>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "base/number_formats.h"
#include "checkpoint/archive.h"

namespace octavo {

inline constexpr std::string_view kShardIndexName = "model.safetensors.index.json";

// Whether a ShardWriter could give a file this name.
bool is_shard_name(const std::string& name);
// Whether the file has a ShardWriter's header, which other programs do not pad so.
bool is_written_shard(const std::filesystem::path& path);

// Writes tensors as they come, to model.safetensors or to shards and their index.
//
// Each file starts with a header of fixed size, which is filled in last and padded with spaces.
// Until then no reader accepts the file.
class ShardWriter {
 public:
  static constexpr uint64_t kShardBytes = 5'000'000'000;
  // For tensors of this size and number in all, with names of usual lengths.
  static uint64_t most_header_bytes(uint64_t size_bytes, uint64_t tensors);

  // The folder is made when the first tensor comes.
  explicit ShardWriter(std::filesystem::path folder, uint64_t shard_bytes = kShardBytes)
      : folder_(std::move(folder)), shard_bytes_(shard_bytes) {}

  void add(const std::string& name, DType dtype, const std::vector<uint64_t>& shape,
           std::span<const std::byte> bytes);
  // `dtype_name` is such as "BF16".
  void add(const std::string& name, std::string_view dtype_name, const std::vector<uint64_t>& shape,
           std::span<const std::byte> bytes);
  // Returns the files that it made.
  std::vector<std::filesystem::path> finish();
  // A restored writer goes on where the saved one stood, whatever that wrote later.
  void pass(Archive& archive);

 private:
  std::filesystem::path unfinished_path(size_t shard) const;
  void close_shard();

  std::filesystem::path folder_;
  uint64_t shard_bytes_;
  uint64_t total_bytes_ = 0;
  // The tensors' names in each shard, as JSON strings.
  std::vector<std::vector<std::string>> shards_;

  std::unique_ptr<OutputFile> file_;
  std::string header_;
  uint64_t data_bytes_ = 0;
};

}  // namespace octavo
