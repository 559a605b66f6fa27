// Counter-based random numbers: Philox4x32-10 (Salmon et al., 2011). A number depends only on
// (seed, drop, purpose, position), and not on the vector width. Compile without contraction
// (-ffp-contract=off, or --fmad=false) to get the same bits on every processor.
#pragma once

#include "cfperf/core/math.hpp"
#include "cfperf/core/thread_group.hpp"

namespace cfperf {
inline namespace CFPERF_TARGET {

class RandomStream {
 public:
  // Numbers come in blocks: 16 counters give 4 words each, laid out word by word.
  static constexpr int kCounters = 16, kBlock = 4 * kCounters;
  CFPERF_INLINE static constexpr std::size_t get_capacity(std::size_t count) {
    return (count + kBlock - 1) / kBlock * kBlock;
  }

  CFPERF_INLINE RandomStream(std::uint64_t seed, std::uint64_t drop, std::uint32_t purpose)
      : seed_(seed), drop_(drop), purpose_(purpose) {}

  // Uniform in (0, 1). `out` needs get_capacity(count) elements.
  template <class ThreadGroup>
  CFPERF_STEP void draw_uniform(ThreadGroup& group, std::size_t count, double* out) const {
    fill_blocks(group, count, out, [](Pack<double>&, Pack<double>&) {});
  }

  // Standard normal, by the Box-Muller transform.
  template <class ThreadGroup>
  CFPERF_STEP void draw_normal(ThreadGroup& group, std::size_t count, double* out) const {
    fill_blocks(group, count, out, [](Pack<double>& first, Pack<double>& second) {
      const Pack<double> radius = sqrt(-2 * compute_reproducible_log<double>(first));
      // A series for a quarter of the angle, then two doublings.
      const Pack<double> angle = (second - 0.5) * 1.57079632679489661923, angle2 = angle * angle;
      Pack<double> series = splat(1.0);
      CFPERF_UNROLL
      for (int n = 13; n > 1; n -= 2) series = 1 - series * angle2 * (1.0 / (n * (n - 1)));
      const Pack<double> quarter = series * angle;
      const Pack<double> sine = 2 * quarter * sqrt(1 - quarter * quarter),
                         cosine = 1 - 2 * quarter * quarter;
      first = radius * (1 - 2 * sine * sine);
      second = radius * (2 * sine * cosine);
    });
  }

 private:
  using Words =
      Pack<std::uint64_t>;  // 32-bit words in 64-bit elements, whose high halves are unspecified

  CFPERF_INLINE static Words multiply_words(Words a, std::uint32_t factor) {
    const Words b = Words{} + factor;
#if CFPERF_VECTOR_BYTES == 64
    return Words(_mm512_mul_epu32(__m512i(a), __m512i(b)));
#elif CFPERF_VECTOR_BYTES == 32
    return Words(_mm256_mul_epu32(__m256i(a), __m256i(b)));
#else
    return (a & 0xffffffff) * b;
#endif
  }

  template <class ThreadGroup, class Transform>
  CFPERF_INLINE void fill_blocks(ThreadGroup& group, std::size_t count, double* out,
                                 Transform transform) const {
    constexpr int kPacks = 2;  // independent chains of multiplications
    for (std::size_t counter = group.get_rank() * kPacks * kWidth<double>;
         counter < get_capacity(count) / 4; counter += group.size() * kPacks * kWidth<double>) {
      Words state[kPacks][4];
      CFPERF_UNROLL
      for (int p = 0; p < kPacks; ++p) {
        const Words ramp = bit_cast<Words>(get_pack_indices<double>(p * kWidth<double>) + 0x1p52);
        state[p][0] = ramp + counter, state[p][1] = Words{} + purpose_;
        state[p][2] = Words{} + drop_, state[p][3] = Words{} + (drop_ >> 32);
      }
      CFPERF_UNROLL
      for (std::uint64_t round = 0; round < 10; ++round) {
        CFPERF_UNROLL
        for (Words* word : state) {
          const Words low = multiply_words(word[0], 0xD2511F53),
                      high = multiply_words(word[2], 0xCD9E8D57);
          word[0] = (high >> 32) ^ word[1] ^ (seed_ + round * 0x9E3779B9);
          word[2] = (low >> 32) ^ word[3] ^ ((seed_ >> 32) + round * 0xBB67AE85);
          word[1] = high, word[3] = low;
        }
      }
      CFPERF_UNROLL
      for (int p = 0; p < kPacks; ++p) {
        double* to = out + counter / kCounters * kBlock + counter % kCounters + p * kWidth<double>;
        CFPERF_UNROLL
        for (int w = 0; w < 4; w += 2) {
          Pack<double> first = convert_to_unit_interval(state[p][w]),
                       second = convert_to_unit_interval(state[p][w + 1]);
          transform(first, second);
          store(to + w * kCounters, first), store(to + (w + 1) * kCounters, second);
        }
      }
    }
    group.sync();
  }

  CFPERF_INLINE static Pack<double> convert_to_unit_interval(Words word) {
    return (bit_cast<Pack<double>>((word & 0xffffffff) | bit_cast<Words>(splat(0x1p52))) -
            (0x1p52 - 0.5)) *
           0x1p-32;
  }

  std::uint64_t seed_, drop_;
  std::uint32_t purpose_;
};

}  // namespace CFPERF_TARGET
}  // namespace cfperf
