#include "base/memory_block.h"

#include <sanitizer/asan_interface.h>
#include <sys/mman.h>

#include <new>

namespace octavo {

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

void MemoryBlock::Unmap::operator()(void* mapping) const {
  ASAN_UNPOISON_MEMORY_REGION(mapping, mapped_bytes);
  ::munmap(mapping, mapped_bytes);
}

}  // namespace octavo
