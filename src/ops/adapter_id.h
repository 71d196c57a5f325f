#pragma once

#include <cstdint>

namespace octavo {

// An adapter's place among those that a model was loaded with.
enum class AdapterId : int32_t { kNone = -1 };

inline constexpr int kMaxAdapterRank = 512;

}  // namespace octavo
