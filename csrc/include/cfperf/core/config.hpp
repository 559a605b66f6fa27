// Vector width and function attributes for the target being compiled.
#pragma once

#if defined(__FINITE_MATH_ONLY__) && __FINITE_MATH_ONLY__
#error "cfperf must see NaN and infinity: compile without -ffast-math and -ffinite-math-only"
#endif

// In the GPU build a pack is one number per thread. The tests define this macro on a CPU too.
#if defined(__CUDACC__)
#define CFPERF_GPU_BUILD
#endif

// Algorithms live in an inline namespace named after the target, so that one program can link
// builds for several instruction sets.
#if defined(CFPERF_INLINE_STEPS)
#define CFPERF_TARGET inlined_blocks
#elif defined(CFPERF_GPU_BUILD)
#define CFPERF_TARGET blocks
#elif defined(__AVX512F__) && defined(__AVX512DQ__)
#define CFPERF_TARGET avx512
#define CFPERF_VECTOR_BYTES 64
#elif defined(__AVX2__) && defined(__FMA__)
#define CFPERF_TARGET avx2
#define CFPERF_VECTOR_BYTES 32
#else
#define CFPERF_TARGET baseline
#define CFPERF_VECTOR_BYTES 16
#endif

// CFPERF_STEP marks one pass over a problem. Its lambdas are inlined into it, but it is not
// inlined into its callers, which keeps code size and compile time down. Only
// cuda/inlined_kernels.cu, which defines CFPERF_INLINE_STEPS, inlines it.
#if defined(__CUDACC__)
#define CFPERF_INLINE __host__ __device__ __forceinline__
#ifdef CFPERF_INLINE_STEPS
#define CFPERF_STEP CFPERF_INLINE
#else
#define CFPERF_STEP __host__ __device__ __noinline__
#endif
#define CFPERF_UNROLL _Pragma("unroll")
#elif defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__)
// Instrumenting the flattened code would take many minutes.
#define CFPERF_INLINE inline
#define CFPERF_STEP
#define CFPERF_UNROLL
#else
#define CFPERF_INLINE inline __attribute__((always_inline))
#define CFPERF_STEP __attribute__((noinline, flatten))
#define CFPERF_UNROLL _Pragma("GCC unroll 16")
#endif

// By default nvcc unrolls every loop, which costs a division where the step is the thread group's
// size.
#ifdef __CUDACC__
#define CFPERF_PRAGMA(text) _Pragma(#text)
#define CFPERF_GPU_UNROLL(count) CFPERF_PRAGMA(unroll count)
#else
#define CFPERF_GPU_UNROLL(count)
#endif
