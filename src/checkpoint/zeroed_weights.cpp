// Healthy checkpoints have zeros too: biases, norms that are centred on zero, padding, pruned rows,
// and the output matrices of layers that were added to be trained later. But those keep to rows and
// columns, whereas a download breaks off anywhere.
#include "checkpoint/zeroed_weights.h"

#include <algorithm>

#include "base/error.h"
#include "base/printable.h"

namespace octavo {
namespace {

using Bytes = std::span<const std::byte>;

constexpr size_t kSamples = 256;
constexpr size_t kLeastTailBytes = 4096;
constexpr size_t kLeastHoleBytes = size_t{1} << 20;
// So many zero bytes in a row are no accident among trained weights.
constexpr size_t kTellingBytes = 16;

bool is_not_zero(std::byte value) { return value != std::byte{0}; }

// Through the mapping, each sample would bring its neighbours in from the disk.
std::vector<std::byte> read(const MappedFile& file, Bytes part) {
  std::vector<std::byte> bytes(part.size());
  if (!file.copy(part, bytes.data())) {
    throw_input_error("{} cannot be read. Check the disk, and that the file is not being changed.",
                      file.path().string());
  }
  return bytes;
}

// How many zeros start `part`, or end it.
size_t count_zeros(const MappedFile& file, Bytes part, bool from_end) {
  constexpr size_t kMaxPieceBytes = size_t{1} << 20;
  size_t count = 0;
  while (count < part.size()) {
    const size_t size =
        std::min(std::clamp(count, kTellingBytes, kMaxPieceBytes), part.size() - count);
    std::vector<std::byte> piece =
        read(file, part.subspan(from_end ? part.size() - count - size : count, size));
    if (piece == std::vector<std::byte>(size)) {
      count += size;
      continue;
    }
    if (from_end) std::ranges::reverse(piece);
    return count + (std::ranges::find_if(piece, is_not_zero) - piece.begin());
  }
  return count;
}

Bytes zeros_around(const MappedFile& file, size_t offset) {
  const size_t before = count_zeros(file, file.bytes().first(offset), /*from_end=*/true);
  const size_t after = count_zeros(file, file.bytes().subspan(offset), /*from_end=*/false);
  return file.bytes().subspan(offset - before, before + after);
}

bool is_dense(const MappedFile& file, Bytes part) {
  const std::vector<std::byte> bytes = read(file, part);
  return bytes.size() >= 4 * kTellingBytes &&
         std::ranges::search_n(bytes, kTellingBytes, std::byte{0}).empty();
}

// Whether the zeros start or end inside a row of the matrix, next to weights that have no such
// gaps.
bool cuts_a_row(Bytes zeros, const StoredTensor& matrix) {
  const Bytes bytes = matrix.bytes;
  const size_t row_bytes = size_of(*matrix.dtype) * matrix.shape.back();
  const size_t reach = std::max(row_bytes, kLeastTailBytes);
  const auto is_inside = [&](ptrdiff_t at) { return at > 0 && at < std::ssize(bytes); };
  const ptrdiff_t start = zeros.data() - bytes.data();
  const ptrdiff_t end = start + std::ssize(zeros);
  if (is_inside(start) && (bytes.size() - start) % row_bytes >= kTellingBytes &&
      is_dense(*matrix.file, bytes.first(start).last(std::min<size_t>(reach, start)))) {
    return true;
  }
  return is_inside(end) && end % row_bytes >= kTellingBytes &&
         is_dense(*matrix.file, bytes.subspan(end, std::min(reach, bytes.size() - end)));
}

bool covers(Bytes zeros, Bytes bytes) {
  return zeros.data() <= bytes.data() && bytes.data() + bytes.size() <= zeros.data() + zeros.size();
}

void check_file(const MappedFile& file, const std::vector<const NamedTensor*>& matrices,
                ZeroedMatrices& zeroed) {
  const size_t size = file.bytes().size();
  const size_t least_hole_bytes = std::clamp(size / 32, kLeastTailBytes, kLeastHoleBytes);
  size_t checked = 0;
  for (size_t sample = 1; sample <= kSamples; ++sample) {
    const size_t offset = size * sample / kSamples;
    if (offset <= checked) continue;
    const Bytes zeros = zeros_around(file, offset);
    checked = zeros.data() + zeros.size() - file.bytes().data();
    const bool is_tail = checked == size;
    if (zeros.size() < (is_tail ? kLeastTailBytes : least_hole_bytes)) continue;
    for (const NamedTensor* matrix : matrices) {
      const bool is_cut = cuts_a_row(zeros, matrix->second);
      if (!is_cut && !(is_tail && covers(zeros, matrix->second.bytes))) continue;
      std::string message = fmt::format(
          "{} is damaged: the file has {} of nothing but zeros from byte {} on, as a broken "
          "download leaves it. Delete the file, and download or copy it again.",
          describe_tensor(*matrix), format_bytes(zeros.size()), checked - zeros.size());
      if (is_cut) throw InputError(message);
      zeroed[matrix->first] = std::move(message);
    }
  }
}

}  // namespace

ZeroedMatrices find_zeroed_weights(const TensorMap& tensors) {
  std::map<std::filesystem::path, std::vector<const NamedTensor*>> matrices_by_file;
  for (const NamedTensor& entry : tensors) {
    const auto& [name, tensor] = entry;
    if (tensor.dtype && tensor.shape.size() >= 2 && !tensor.bytes.empty() &&
        (name.ends_with(".weight") || tensor.shape.size() == 3)) {
      matrices_by_file[tensor.file->path()].push_back(&entry);
    }
  }
  ZeroedMatrices zeroed;
  for (auto& [path, matrices] : matrices_by_file) {
    std::ranges::sort(matrices, {}, [](auto* entry) { return entry->second.bytes.data(); });
    check_file(*matrices.front()->second.file, matrices, zeroed);
  }
  return zeroed;
}

}  // namespace octavo
