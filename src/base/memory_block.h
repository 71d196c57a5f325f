#pragma once

#include <cstddef>
#include <filesystem>
#include <memory>

namespace octavo {

// Zeroed, page-aligned memory that becomes resident only where it is touched.
class MemoryBlock {
 public:
  // Huge pages stream faster, but become resident 2 MB at a time.
  enum class Pages { kSmall, kHuge };

  MemoryBlock() = default;
  // Throws std::bad_alloc.
  explicit MemoryBlock(size_t size_bytes, Pages pages = Pages::kSmall);
  // Backed by a nameless file in `folder`, so that the system can take the pages back without swap.
  // Throws an InputError if the disk has no room.
  MemoryBlock(size_t size_bytes, const std::filesystem::path& folder);

  template <class Element>
  Element* as() const {
    return static_cast<Element*>(start_);
  }
  size_t size_bytes() const { return size_bytes_; }

 private:
  struct Unmap {
    size_t mapped_bytes;
    void operator()(void* mapping) const;
  };

  std::unique_ptr<void, Unmap> mapping_;
  void* start_ = nullptr;
  size_t size_bytes_ = 0;
};

}  // namespace octavo
