#include "cli/dummy_shapes.h"

#include <cerrno>
#include <cstring>
#include <fstream>

#include "base/error.h"

namespace octavo {
namespace {

constexpr int kDummyContext = 1024;

}  // namespace

ConfigFolder::ConfigFolder(const char* keys)
    : path_(std::filesystem::temp_directory_path() / "octavo-self-test-XXXXXX") {
  if (::mkdtemp(path_.data()) == nullptr) {
    throw_input_error("{}: {}. Set TMPDIR to another folder.", path_, std::strerror(errno));
  }
  std::ofstream(path_ + "/config.json") << fmt::format(
      R"({{{}, "max_position_embeddings": {}, "torch_dtype": "bfloat16"}})", keys, kDummyContext);
}

ConfigFolder::~ConfigFolder() {
  std::error_code ignored;
  std::filesystem::remove_all(path_, ignored);
}

EngineOptions ConfigFolder::named_in(EngineOptions options) const {
  options.model = path_;
  options.load_format = LoadFormat::kDummy;
  options.max_model_len = kDummyContext;
  options.enable_prefix_caching = false;
  return options;
}

}  // namespace octavo
