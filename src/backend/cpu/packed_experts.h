#pragma once

#include <deque>
#include <span>
#include <vector>

#include "backend/cpu/packer.h"

namespace octavo::cpu {

struct PackedExpert {
  PackedExpert(const ExpertSpec& spec, const Numerics& numerics)
      : gate_up(spec.gate_up, numerics), down(spec.down, numerics) {}

  bool resident() const { return gate_up.weights != nullptr; }

  PackedLinear gate_up;
  PackedLinear down;
};

// One layer's experts: this rank's routed ones, then the shared one if there is one.
//
// Where memory is short, the routed ones take turns in a few places, and the least recently used
// gives way. They are packed just as they would be at the start, so no bit of a result changes.
class PackedExperts : public ExpertsWeights {
 public:
  PackedExperts(const ExpertsSpec& spec, const Numerics& numerics, Packer& packer,
                WeightArena& arena);

  // Without its matrices, unless they may be needed again.
  const ExpertsSpec& spec() const { return spec_; }
  int count() const { return static_cast<int>(experts_.size()); }
  int routed_here() const { return count() - (spec_.shared ? 1 : 0); }
  const PackedExpert& at(int expert) const { return experts_[expert]; }

  // How many experts `make_resident` takes at once.
  int capacity() const { return places_.empty() ? count() : static_cast<int>(places_.size()); }
  void make_resident(std::span<const int> wanted, Packer& packer) const;

 private:
  struct Place {
    std::byte* memory = nullptr;
    int expert = -1;
    uint64_t last_wanted = 0;
  };

  void move_in(int expert, Place& place) const;

  ExpertsSpec spec_;
  // To a caller the weights are constant, wherever they are.
  mutable std::deque<PackedExpert> experts_;
  mutable std::vector<Place> places_;
  mutable std::vector<Packer::Job> jobs_;
  mutable uint64_t calls_ = 0;
};

}  // namespace octavo::cpu
