// The instruction sets that cfperf is tuned for, and the fastest that this processor supports.
#pragma once

namespace cfperf::cpu {

// A processor that supports a target also supports those before it.
enum class Target { baseline, avx2, avx512 };
constexpr const char* kTargetNames[] = {"baseline", "avx2", "avx512"};

inline Target detect_target() {
#ifdef __x86_64__
  const bool avx2 = __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma");
  if (avx2 && __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512dq") &&
      __builtin_cpu_supports("avx512vl") && __builtin_cpu_supports("avx512bw")) {
    return Target::avx512;
  }
  if (avx2) return Target::avx2;
#endif
  return Target::baseline;
}

}  // namespace cfperf::cpu
