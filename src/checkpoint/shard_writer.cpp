#include "checkpoint/shard_writer.h"

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <fnmatch.h>

#include <algorithm>
#include <nlohmann/json.hpp>

#include "base/error.h"
#include "base/json.h"
#include "base/mapped_file.h"
#include "checkpoint/safetensors.h"

namespace octavo {
namespace {

namespace fs = std::filesystem;

// With the length that precedes the header. It has room for about two thousand tensors.
constexpr uint64_t kDataStart = uint64_t{256} << 10;
constexpr uint64_t kHeaderBytes = kDataStart - sizeof(uint64_t);
// What an entry takes besides its name and shape, at most.
constexpr size_t kEntryBytes = 160;
constexpr std::string_view kHeaderStart = R"({"__metadata__":{"format":"pt"})";

}  // namespace

bool is_shard_name(const std::string& name) {
  return name == "model.safetensors" ||
         ::fnmatch("model-[0-9]*-of-*[0-9].safetensors", name.c_str(), 0) == 0;
}

bool is_written_shard(const fs::path& path) {
  const MappedFile file(path);
  return file.bytes().size() >= kDataStart &&
         std::ranges::equal(file.bytes().first(sizeof kHeaderBytes),
                            std::as_bytes(std::span(&kHeaderBytes, 1))) &&
         file.text().substr(sizeof kHeaderBytes).starts_with(kHeaderStart);
}

void ShardWriter::add(const std::string& name, DType dtype, const std::vector<uint64_t>& shape,
                      std::span<const std::byte> bytes) {
  add(name, stored_dtype_name(dtype), shape, bytes);
}

void ShardWriter::add(const std::string& name, std::string_view dtype_name,
                      const std::vector<uint64_t>& shape, std::span<const std::byte> bytes) {
  const std::string key = dump_json(name);
  const std::string sizes = fmt::format("[{}]", fmt::join(shape, ", "));
  const size_t entry_bytes = key.size() + sizes.size() + kEntryBytes;
  if (entry_bytes > kHeaderBytes / 2) {
    throw_input_error(
        "The name and shape of the tensor that starts '{:.60}' are too long to write.", name);
  }
  if (file_ &&
      (data_bytes_ + bytes.size() > shard_bytes_ || header_.size() + entry_bytes > kHeaderBytes)) {
    close_shard();
  }
  if (!file_) {
    // If this fails, making the file says why.
    std::error_code ignored;
    fs::create_directories(folder_, ignored);
    file_ = std::make_unique<OutputFile>(unfinished_path(shards_.size()));
    shards_.emplace_back();
    header_ = kHeaderStart;
    data_bytes_ = 0;
  }
  file_->write_at(kDataStart + data_bytes_, bytes);
  header_ += fmt::format(R"(,{}:{{"dtype":"{}","shape":{},"data_offsets":[{},{}]}})", key,
                         dtype_name, sizes, data_bytes_, data_bytes_ + bytes.size());
  shards_.back().push_back(key);
  data_bytes_ += bytes.size();
  total_bytes_ += bytes.size();
}

uint64_t ShardWriter::most_header_bytes(uint64_t size_bytes, uint64_t tensors) {
  constexpr uint64_t kFewestTensors = 1000;
  return kDataStart * (1 + 2 * size_bytes / kShardBytes + tensors / kFewestTensors);
}

void ShardWriter::pass(Archive& archive) {
  if (file_) file_->sync();
  archive(total_bytes_, shards_, header_, data_bytes_);
  if (!archive.restores() || shards_.empty()) return;
  file_ = std::make_unique<OutputFile>(unfinished_path(shards_.size() - 1), OutputFile::Existing());
}

fs::path ShardWriter::unfinished_path(size_t shard) const {
  return folder_ / fmt::format("shard-{}.incomplete", shard);
}

void ShardWriter::close_shard() {
  header_ += '}';
  header_.resize(kHeaderBytes, ' ');
  file_->write_at(sizeof kHeaderBytes, std::as_bytes(std::span(header_)));
  file_->write_at(0, std::as_bytes(std::span(&kHeaderBytes, 1)));
  file_->sync();
  file_.reset();
}

std::vector<fs::path> ShardWriter::finish() {
  close_shard();
  std::vector<fs::path> paths;
  std::string weight_map;
  for (size_t shard = 0; shard < shards_.size(); ++shard) {
    const std::string file = shards_.size() == 1 ? "model.safetensors"
                                                 : fmt::format("model-{:05}-of-{:05}.safetensors",
                                                               shard + 1, shards_.size());
    std::error_code error;
    fs::rename(unfinished_path(shard), paths.emplace_back(folder_ / file), error);
    if (error) throw_input_error("{}: cannot be made: {}.", paths.back().string(), error.message());
    for (const std::string& name : shards_[shard]) {
      weight_map += fmt::format("{}\n    {}: \"{}\"", weight_map.empty() ? "" : ",", name, file);
    }
  }
  if (shards_.size() > 1) {
    write_file(paths.emplace_back(folder_ / kShardIndexName),
               fmt::format("{{\n  \"metadata\": {{\"total_size\": {}}},\n"
                           "  \"weight_map\": {{{}\n  }}\n}}\n",
                           total_bytes_, weight_map));
  }
  return paths;
}

}  // namespace octavo
