#include "base/memory_block.h"

#include <fcntl.h>
#include <sanitizer/asan_interface.h>
#include <sys/mman.h>
#include <unistd.h>

#include <cerrno>
#include <cstdlib>
#include <new>
#include <system_error>

#include "base/error.h"

namespace octavo {
namespace {

[[noreturn]] void refuse_scratch_file(const std::filesystem::path& folder, int error) {
  throw_input_error(
      "{}: cannot write a scratch file: {}. Free some space, or choose another folder.",
      folder.string(), std::generic_category().message(error));
}

}  // namespace

MemoryBlock::MemoryBlock(size_t size_bytes, Pages pages) : size_bytes_(size_bytes) {
  const size_t alignment = pages == Pages::kHuge ? size_t{2} << 20 : size_t{4} << 10;
  size_t room = size_bytes + alignment;
  void* mapping = ::mmap(nullptr, room, PROT_READ | PROT_WRITE,
                         MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (mapping == MAP_FAILED) throw std::bad_alloc();
  mapping_ = {mapping, Unmap{room}};
  start_ = std::align(alignment, size_bytes, mapping, room);
  ::madvise(start_, size_bytes, pages == Pages::kHuge ? MADV_HUGEPAGE : MADV_NOHUGEPAGE);
  // AddressSanitizer does not know where a mapped block ends.
  ASAN_POISON_MEMORY_REGION(as<std::byte>() + size_bytes, room - size_bytes);
}

MemoryBlock::MemoryBlock(size_t size_bytes, const std::filesystem::path& folder)
    : size_bytes_(size_bytes) {
  std::string name = folder / ".octavo-scratch-XXXXXX";
  const int file = ::mkostemp(name.data(), O_CLOEXEC);
  if (file < 0) refuse_scratch_file(folder, errno);
  ::unlink(name.c_str());
  // Without the reservation, a full disk would be a SIGBUS at some later store.
  int error = ::posix_fallocate(file, 0, static_cast<off_t>(size_bytes));
  if (error == 0) {
    start_ = ::mmap(nullptr, size_bytes, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
    if (start_ == MAP_FAILED) error = errno;
  }
  ::close(file);
  if (error != 0) refuse_scratch_file(folder, error);
  mapping_ = {start_, Unmap{size_bytes}};
}

void MemoryBlock::Unmap::operator()(void* mapping) const {
  ASAN_UNPOISON_MEMORY_REGION(mapping, mapped_bytes);
  ::munmap(mapping, mapped_bytes);
}

}  // namespace octavo
