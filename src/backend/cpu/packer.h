#pragma once

#include <span>

#include "backend/cpu/packed_linear.h"

namespace octavo::cpu {

// Turns stored matrices into packed ones. It reads files with system calls and not through their
// mapping, so the stored form is never resident, and a file that was cut short is an InputError and
// no crash.
class Packer {
 public:
  struct Job {
    const LinearSpec* spec;
    const PackedLinear* packed;
  };

  explicit Packer(const Context& context) : context_(context) {}

  void reserve_for(const LinearSpec& spec);
  // Allocates nothing. Returns a matrix whose values are not all finite, if there is one. The
  // outputs that such a value reaches are not finite either.
  const QuantizedTensor* pack(std::span<const Job> jobs);
  // Packs one layer into new memory, or refuses it.
  void load(const LinearSpec& spec, PackedLinear& packed, WeightArena& arena);

 private:
  const QuantizedTensor* pack_group(const Job& job, int group, int thread) const;
  void place_int8(std::span<float> values, const PackedLinear& packed, int group, int row,
                  int thread) const;

  const Context& context_;
  // One row for each thread.
  Rows<std::byte> stored_;
  Rows<float> values_;
  Rows<int8_t> codes_;
  mutable std::vector<Int4Row> int4_rows_;
};

}  // namespace octavo::cpu
