// The input is a header, a NUL and the data. One that does not start with "{" is a whole file.
#include "checkpoint/safetensors.h"

#include "fuzz/fuzz_target.h"
#include "support/temp_folder.h"

namespace octavo {

void fuzz(std::string_view input) {
  static const TempFolder folder;
  std::string file;
  if (input.starts_with('{')) {
    const std::string_view header = take_part(input);
    for (int i = 0; i < 8; ++i) file += static_cast<char>(header.size() >> (8 * i));
    file += header;
  }
  file += input;
  const std::filesystem::path path = folder.write("model.safetensors", file);
  for (const auto& [name, tensor] : read_safetensors(path)) {
    // ASan does not watch mapped files.
    const std::span<const std::byte> mapped = tensor.file->bytes();
    OCTAVO_CHECK(tensor.bytes.data() >= mapped.data() + 8);
    OCTAVO_CHECK(tensor.bytes.size() <= mapped.size());
    OCTAVO_CHECK(tensor.bytes.data() + tensor.bytes.size() <= mapped.data() + mapped.size());
  }
}

}  // namespace octavo
