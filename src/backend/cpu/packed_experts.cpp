#include "backend/cpu/packed_experts.h"

#include <algorithm>

#include "base/mapped_file.h"

namespace octavo::cpu {

PackedExperts::PackedExperts(const ExpertsSpec& spec, const Numerics& numerics, Packer& packer,
                             WeightArena& arena)
    : spec_(spec) {
  const auto load = [&](const ExpertSpec& stored) {
    PackedExpert& expert = experts_.emplace_back(stored, numerics);
    packer.load(stored.gate_up, expert.gate_up, arena);
    packer.load(stored.down, expert.down, arena);
  };

  const int places = numerics.resident_experts.value_or(spec.routed_count);
  if (places >= std::ssize(spec.routed)) {
    std::ranges::for_each(spec.routed, load);
    spec_.routed = std::vector<ExpertSpec>();
  } else {
    size_t place_bytes = 0;
    for (const ExpertSpec& stored : spec.routed) {
      const PackedExpert& expert = experts_.emplace_back(stored, numerics);
      packer.reserve_for(stored.gate_up);
      packer.reserve_for(stored.down);
      place_bytes = std::max(place_bytes, expert.gate_up.size_bytes() + expert.down.size_bytes());
    }
    for (int i = 0; i < places; ++i) places_.push_back({.memory = arena.allocate(place_bytes)});
    jobs_.reserve(2 * places_.size());
  }
  if (spec.shared) {
    load(*spec.shared);
    spec_.shared = ExpertSpec{};
  }
}

void PackedExperts::make_resident(std::span<const int> wanted, Packer& packer) const {
  if (places_.empty()) return;
  ++calls_;
  for (Place& place : places_) {
    if (std::ranges::find(wanted, place.expert) != wanted.end()) place.last_wanted = calls_;
  }
  jobs_.clear();
  for (const int expert : wanted) {
    if (experts_[expert].resident()) continue;
    move_in(expert, *std::ranges::min_element(places_, {}, &Place::last_wanted));
  }
  // The disk is fastest when it has all the requests at once.
  for (const Packer::Job& job : jobs_) {
    for (const QuantizedTensor& part : job.spec->parts) {
      if (part.file) part.file->prefetch(part.values);
    }
  }
  // A damaged expert fails the requests that choose it, and no others.
  packer.pack(jobs_);
}

void PackedExperts::move_in(int expert, Place& place) const {
  if (place.expert >= 0) experts_[place.expert].gate_up.weights = nullptr;
  place.expert = expert;
  place.last_wanted = calls_;
  PackedExpert& packed = experts_[expert];
  packed.gate_up.weights = place.memory;
  packed.down.weights = place.memory + packed.gate_up.size_bytes();
  jobs_.push_back({&spec_.routed[expert].gate_up, &packed.gate_up});
  jobs_.push_back({&spec_.routed[expert].down, &packed.down});
}

}  // namespace octavo::cpu
