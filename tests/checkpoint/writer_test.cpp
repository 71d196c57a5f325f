#include <gmock/gmock.h>

#include "checkpoint/model_source.h"
#include "checkpoint/safetensors.h"
#include "checkpoint/shard_writer.h"
#include "support/input_error.h"
#include "support/temp_folder.h"

namespace octavo {
namespace {

using testing::HasSubstr;

TEST(ShardWriter, EveryTypeAndALongShapeAreReadBack) {
  using enum DType;
  const std::vector<uint64_t> shape(100, 1);
  for (const DType dtype : {kFloat32, kFloat16, kBFloat16, kFloat8, kInt8}) {
    const TempFolder folder;
    ShardWriter writer(folder.path());
    writer.add("a", dtype, shape, std::vector<std::byte>(size_of(dtype)));
    const StoredTensor tensor = read_safetensors(writer.finish().front()).at("a");
    EXPECT_EQ(tensor.dtype, dtype);
    EXPECT_EQ(tensor.shape, shape);
  }
}

TEST(ShardWriter, StartsAShardWhenTheDataOrTheHeaderIsFull) {
  for (const uint64_t shard_bytes : {1000, 1000000}) {
    const TempFolder folder;
    ShardWriter writer(folder.path(), shard_bytes);
    const auto name = [](int i) { return std::string(200, 'n') + std::to_string(i); };
    for (int i = 0; i < 1200; ++i) {
      writer.add(name(i), DType::kInt8, {2}, std::vector(2, static_cast<std::byte>(i)));
    }
    EXPECT_EQ(writer.finish().size(), shard_bytes == 1000 ? 4 : 3);
    const TensorMap tensors = read_checkpoint(*open_model_source(folder.path(), {})).tensors;
    ASSERT_EQ(tensors.size(), 1200);
    for (int i = 0; i < 1200; ++i)
      ASSERT_EQ(tensors.at(name(i)).bytes[1], static_cast<std::byte>(i));
  }
}

TEST(OutputFile, SaysThatTheDiskIsFull) {
  EXPECT_THAT(input_error_of([] { write_file("/dev/full", "x"); }), HasSubstr("No space left"));
}

}  // namespace
}  // namespace octavo
