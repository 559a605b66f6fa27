// The positions of a solver's arrays, recorded on the host for a GPU kernel.
#pragma once

#include <cstdint>

namespace cfperf {

struct ArenaLayout {
  static constexpr int kCapacity = 448;  // a kernel's arguments may take 4 KiB in all
  std::uint32_t offsets[kCapacity];      // in bytes, in the order of allocation
  std::uint32_t hot_bytes, cold_bytes;
};

}  // namespace cfperf
