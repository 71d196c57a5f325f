#include "checkpoint/hub/digest.h"

#include <openssl/evp.h>

#include <algorithm>
#include <array>
#include <memory>
#include <utility>

#include "base/error.h"
#include "base/mapped_file.h"
#include "base/progress.h"

namespace octavo {
namespace {

bool is_hexadecimal(std::string_view text, size_t digits) {
  return text.size() == digits && text.find_first_not_of("0123456789abcdef") == text.npos;
}

using Digest = std::array<unsigned char, EVP_MAX_MD_SIZE>;

std::string to_hexadecimal(const Digest& digest, unsigned size_bytes) {
  std::string digits;
  for (unsigned i = 0; i < size_bytes; ++i) digits += fmt::format("{:02x}", digest[i]);
  return digits;
}

std::string digest_of(const EVP_MD* algorithm, std::string_view prefix, const MappedFile& file,
                      Progress& progress) {
  const std::unique_ptr<EVP_MD_CTX, void (*)(EVP_MD_CTX*)> context(EVP_MD_CTX_new(),
                                                                   EVP_MD_CTX_free);
  OCTAVO_CHECK(EVP_DigestInit_ex(context.get(), algorithm, nullptr) == 1);
  EVP_DigestUpdate(context.get(), prefix.data(), prefix.size());

  constexpr size_t kPieceBytes = 8 << 20;
  const std::span<const std::byte> bytes = file.bytes();
  for (size_t done = 0; done < bytes.size(); done += kPieceBytes) {
    const auto piece = bytes.subspan(done, std::min(kPieceBytes, bytes.size() - done));
    EVP_DigestUpdate(context.get(), piece.data(), piece.size());
    file.drop_pages(piece);
    progress.update(done);
  }
  Digest digest{};
  unsigned size_bytes = 0;
  EVP_DigestFinal_ex(context.get(), digest.data(), &size_bytes);
  return to_hexadecimal(digest, size_bytes);
}

}  // namespace

bool is_sha1(std::string_view text) { return is_hexadecimal(text, 40); }

bool is_sha256(std::string_view text) { return is_hexadecimal(text, 64); }

std::string sha256_of(std::string_view text) {
  Digest digest{};
  unsigned size_bytes = 0;
  OCTAVO_CHECK(
      EVP_Digest(text.data(), text.size(), digest.data(), &size_bytes, EVP_sha256(), nullptr) == 1);
  return to_hexadecimal(digest, size_bytes);
}

bool matches_etag(const std::filesystem::path& path, std::string_view etag, std::string label) {
  if (!is_sha1(etag) && !is_sha256(etag)) return true;
  const MappedFile file(path);
  Progress progress(std::move(label), file.bytes().size());
  if (!is_sha1(etag)) return digest_of(EVP_sha256(), "", file, progress) == etag;
  const std::string git_header = fmt::format("blob {}{}", file.bytes().size(), '\0');
  return digest_of(EVP_sha1(), git_header, file, progress) == etag;
}

}  // namespace octavo
