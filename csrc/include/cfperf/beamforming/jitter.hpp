// Pseudorandom perturbations that break the symmetry of a starting point.
#pragma once

#include <cstdint>

#include "cfperf/core/config.hpp"

namespace cfperf {
inline namespace CFPERF_TARGET {

// Hashes `key` to an approximately standard normal number, which does not depend on the drop.
CFPERF_INLINE float hash_to_normal(std::uint32_t key) {
  key = (key + 0x9e3779b9u) * 0x85ebca6bu;
  key = (key ^ key >> 15) * 0xc2b2ae35u;
  key = (key ^ key >> 13) * 0x27d4eb2fu;
  key ^= key >> 16;
  return (int((key & 1023) + (key >> 10 & 1023) + (key >> 20 & 1023)) - 1534.5f) / 512;
}

}  // namespace CFPERF_TARGET
}  // namespace cfperf
