#pragma once

#include <cstddef>
#include <memory>
#include <span>
#include <string>
#include <type_traits>
#include <vector>

#include "comm/transport.h"

namespace octavo {

// Collectives. Every rank makes the same calls in the same order, from one thread at a time.
class Ranks {
 public:
  explicit Ranks(std::unique_ptr<Transport> transport);

  int rank() const { return rank_; }
  int count() const { return count_; }
  Transport& transport() { return *transport_; }

  // From rank 0, into spans of the same size.
  void broadcast(std::span<std::byte> bytes);

  // Every rank's value, by rank.
  template <class Value>
    requires std::is_trivially_copyable_v<Value>
  std::vector<Value> all_gather(const Value& own) {
    std::vector<Value> all(count_, own);
    swap_with_all([&](int /*to*/) { return std::as_bytes(std::span(&own, 1)); },
                  [&](int from) { return std::as_writable_bytes(std::span(&all[from], 1)); });
    return all;
  }
  std::vector<std::string> all_gather(const std::string& own);

  // Rank r's part is values[starts[r]] up to values[starts[r + 1]]. Rank 0 gets the others' parts.
  void gather(std::span<float> values, std::span<const size_t> starts);

  // Each value becomes ((rank 0's + rank 1's) + rank 2's) + ..., on every rank and for any number
  // of values. MPI_Allreduce would pick its order by the size. Allocates nothing.
  void sum_in_rank_order(std::span<float> values);

 private:
  // Sends sent(rank) to every other rank, and fills received(rank) from it.
  template <class Sent, class Received>
  void swap_with_all(const Sent& sent, const Received& received) {
    sends_.clear();
    receives_.clear();
    for (int other = 0; other < count_; ++other) {
      if (other == rank_) continue;
      sends_.push_back({other, sent(other)});
      receives_.push_back({other, received(other)});
    }
    transport_->exchange(sends_, receives_);
  }

  void barrier();
  void sum_everywhere(std::span<float> values);
  void sum_by_parts(std::span<float> values);
  std::span<float> term_of(int rank, size_t size);
  void add_terms(std::span<float> own);

  std::unique_ptr<Transport> transport_;
  int rank_;
  int count_;
  std::vector<Outgoing> sends_;
  std::vector<Incoming> receives_;
  // One term of a sum from each rank.
  std::vector<float> terms_;
};

}  // namespace octavo
