// The sampler role: standard normal draws that depend on the seed, the path and the step alone.
//
// One Philox block gives three Box-Muller pairs. Word i sets pair i's radius. Its angle has 16
// bits: byte i of the fourth word, then the radius word's lowest byte, which moves the radius by
// less than 2^-24 of its range. The draws reach 6.7 standard deviations, and are the same for
// float32 and float64 up to rounding.
#pragma once

#include "core/philox.h"

namespace tensorad::TENSORAD_TARGET {

// sqrt(-2 log u) times the cosine and sine of pi * half_turns.
template <class V>
TENSORAD_INLINE void box_muller(V u, V half_turns, V& first, V& second) {
#ifdef __CUDACC__
  const V radius = sqrt(-2 * log(u));
#else
  const V radius = sqrt(-2 * log_of_normal(u, V()));
#endif
  sincospi(half_turns, &second, &first);
  first *= radius;
  second *= radius;
}

#ifdef __CUDACC__
// Four instructions of the special function unit, each good to about 2^-21.
TENSORAD_INLINE void box_muller(float u, float half_turns, float& first, float& second) {
  float log2_u;
  float radius;
  asm("lg2.approx.ftz.f32 %0, %1;" : "=f"(log2_u) : "f"(u));
  asm("sqrt.approx.ftz.f32 %0, %1;" : "=f"(radius) : "f"(fabsf(log2_u) * float(2 * kLn2)));
  __sincosf(half_turns * float(kPi), &second, &first);
  first *= radius;
  second *= radius;
}
#endif

template <class T>
class PseudoRandom {
 public:
  using V = Lanes<T>;
  static constexpr int kPairs = 3;
  using Block = PhiloxBlock<Words<T>>;

  // Lane i follows path first_path + i.
  TENSORAD_INLINE PseudoRandom(uint64_t seed, int64_t first_path) : seed_(seed) {
    for (int i = 0; i < kWidth<T>; ++i) {
      const auto path = static_cast<uint64_t>(first_path + i);
      set_lane(path_low_, i, Word<T>{static_cast<uint32_t>(path)});
      set_lane(path_high_, i, Word<T>{static_cast<uint32_t>(path >> 32)});
    }
  }

  // The bits for steps 2 * kPairs * index and on.
  [[nodiscard]] TENSORAD_INLINE Block block(uint32_t index) const {
    return philox(Block{{path_low_, Words<T>(index), path_high_, Words<T>()}}, seed_);
  }

  TENSORAD_INLINE static void pair(const Block& bits, int i, V& first, V& second) {
    const Words<T> angle = (((bits.word[3] >> (8 * i)) & 0xffU) << 8) | (bits.word[i] & 0xffU);
    // Both are taken at the middle of their cell, so u is never 0 and no draw sits on 0.
    const V u = (convert<T>(bits.word[i]) * T(0x1p-32)) + T(0x1p-33);
    box_muller(u, (convert<T>(angle) * T(0x1p-15)) + T(0x1p-16 - 1), first, second);
  }

 private:
  uint64_t seed_;
  Words<T> path_low_{}, path_high_{};
};

}  // namespace tensorad::TENSORAD_TARGET
