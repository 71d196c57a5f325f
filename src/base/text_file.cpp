#include "base/text_file.h"

#include "base/error.h"
#include "base/mapped_file.h"
#include "base/printable.h"

namespace octavo {

std::string read_text_file(const std::filesystem::path& path) {
  const MappedFile file(path);
  std::string_view text = file.text();
  if (text.size() > kMaxTextFileBytes) {
    throw_input_error("{}: the file has {}, and the limit for text is {}.", path.string(),
                      format_bytes(text.size()), format_bytes(kMaxTextFileBytes));
  }
  if (text.starts_with("\xFF\xFE") || text.starts_with("\xFE\xFF")) {
    throw_input_error("{}: the file is UTF-16. Save it as UTF-8.", path.string());
  }
  constexpr std::string_view kByteOrderMark = "\xEF\xBB\xBF";
  if (text.starts_with(kByteOrderMark)) text.remove_prefix(kByteOrderMark.size());
  refuse_lfs_pointer(path, text);
  return std::string(text);
}

void refuse_lfs_pointer(const std::filesystem::path& path, std::string_view contents) {
  if (contents.starts_with("version https://git-lfs.github.com/spec/")) {
    throw_input_error(
        "{}: this is a Git LFS pointer, not the file itself. Run `git lfs pull` in that folder.",
        path.string());
  }
}

}  // namespace octavo
