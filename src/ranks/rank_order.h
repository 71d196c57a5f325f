#pragma once

#include <cstddef>
#include <cstdint>
#include <cstring>
#include <span>
#include <type_traits>
#include <vector>

#include "base/error.h"
#include "ops/batch.h"

namespace octavo {

// What rank 0 tells the other ranks to do next: a kind, and flat arrays that are taken out in the
// order in which they were put in. One object is reused, so that a step allocates nothing.
struct RankOrder {
  enum class Kind : uint64_t { kLoad, kForward, kLogits, kSucceed, kFail };

  Kind kind = Kind::kFail;
  std::vector<std::byte> bytes;
  size_t taken_bytes = 0;

  void reset(Kind new_kind) {
    kind = new_kind;
    bytes.clear();
    taken_bytes = 0;
  }

  template <class Array>
  void put(const Array& values) {
    const uint64_t count = values.size();
    append(std::as_bytes(std::span(&count, 1)));
    append(std::as_bytes(std::span(values)));
  }
  void put(const Batch& batch) {
    for_each_array(batch, [&](const auto& values) { put(values); });
  }

  template <class Array>
  void take(Array& values) {
    static_assert(std::is_trivially_copyable_v<typename Array::value_type>);
    uint64_t count = 0;
    copy_next(std::as_writable_bytes(std::span(&count, 1)));
    values.resize(count, {});
    copy_next(std::as_writable_bytes(std::span(values)));
  }
  void take(Batch& batch) {
    for_each_array(batch, [&](auto& values) { take(values); });
  }

 private:
  // The binding stops compiling when Batch gets another member.
  template <class AnyBatch, class Visit>
  static void for_each_array(AnyBatch& batch, const Visit& visit) {
    auto& [tokens, positions, spans, page_table, span_of_row, snapshot_slots, placed_rows,
           image_rows, image_values] = batch;
    [&visit](auto&... arrays) { (visit(arrays), ...); }(tokens, positions, spans, page_table,
                                                        span_of_row, snapshot_slots, placed_rows,
                                                        image_rows, image_values);
  }

  void append(std::span<const std::byte> more) {
    bytes.insert(bytes.end(), more.begin(), more.end());
  }

  void copy_next(std::span<std::byte> to) {
    OCTAVO_CHECK(to.size() <= bytes.size() - taken_bytes);
    if (!to.empty()) std::memcpy(to.data(), &bytes[taken_bytes], to.size());
    taken_bytes += to.size();
  }
};

}  // namespace octavo
