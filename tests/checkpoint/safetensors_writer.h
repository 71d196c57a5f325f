#pragma once

#include <cstdint>
#include <cstring>
#include <string>
#include <vector>

#include "checkpoint/safetensors.h"

namespace octavo {

struct TestTensor {
  std::string name;
  std::string dtype;
  std::vector<uint64_t> shape;
  std::string bytes;
};

inline TestTensor float_tensor(std::string name, std::vector<uint64_t> shape,
                               const std::vector<float>& values) {
  const auto* bytes = reinterpret_cast<const char*>(values.data());
  return {std::move(name), "F32", std::move(shape), {bytes, values.size() * sizeof(float)}};
}

inline std::string with_header(const std::string& header, const std::string& data) {
  const uint64_t size_bytes = header.size();
  std::string prefix(sizeof size_bytes, '\0');
  std::memcpy(prefix.data(), &size_bytes, sizeof size_bytes);
  return prefix + header + data;
}

// The header is not padded, so the data is seldom aligned.
inline std::string safetensors_bytes(const std::vector<TestTensor>& tensors) {
  std::string header = R"({"__metadata__":{"format":"pt"})";
  std::string data;
  for (const TestTensor& tensor : tensors) {
    header +=
        R"(,")" + tensor.name + R"(":{"dtype":")" + tensor.dtype + R"(","shape":)" +
        describe_shape(tensor.shape) + R"(,"data_offsets":)" +
        describe_shape(std::vector<uint64_t>{data.size(), data.size() + tensor.bytes.size()}) + "}";
    data += tensor.bytes;
  }
  return with_header(header + "}", data);
}

}  // namespace octavo
