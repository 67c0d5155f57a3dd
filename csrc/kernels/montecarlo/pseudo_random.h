// Standard normal draws that depend on the seed, the sample, a stream and a position in it alone.
//
// One Philox block gives three Box-Muller pairs. Word i sets pair i's radius. Its angle has 16
// bits: byte i of the fourth word, then the radius word's lowest byte, which moves the radius by
// less than 2^-24 of its range. The draws reach 6.7 standard deviations, and are the same for
// float32 and float64 up to rounding.
#pragma once

#include "core/philox.h"

namespace tensorad::TENSORAD_TARGET {

// sqrt(-2 log u) times the cosine and sine of an angle in (-pi, pi), from its cell of 2^16.
template <class V>
TENSORAD_INLINE void box_muller(V u, V cell, V& first, V& second) {
  using T = Element<V>;
#ifdef __CUDACC__
  const V radius = sqrt(-2 * log(u));
#else
  const V radius = sqrt(-2 * log_of_normal(u, V()));
#endif
  sincospi((cell * T(0x1p-15)) + T(0x1p-16), &second, &first);
  first *= radius;
  second *= radius;
}

#ifdef __CUDACC__
// In float64 it is long, and each kernel would hold many copies.
static TENSORAD_OUTLINE double2 outlined_box_muller(double u, double cell) {
  double2 draws;
  box_muller<double>(u, cell, draws.x, draws.y);
  return draws;
}

TENSORAD_INLINE void box_muller(double u, double cell, double& first, double& second) {
  const double2 draws = outlined_box_muller(u, cell);
  first = draws.x;
  second = draws.y;
}

// Four instructions of the special function unit, each good to about 2^-21.
TENSORAD_INLINE void box_muller(float u, float cell, float& first, float& second) {
  float log2_u;
  float radius;
  asm("lg2.approx.ftz.f32 %0, %1;" : "=f"(log2_u) : "f"(u));
  asm("sqrt.approx.ftz.f32 %0, %1;" : "=f"(radius) : "f"(fabsf(log2_u) * float(2 * kLn2)));
  __sincosf((cell * float(0x1p-15 * kPi)) + float(0x1p-16 * kPi), &second, &first);
  first *= radius;
  second *= radius;
}
#endif

// Byte i of `high` above the lowest byte of `low`, less 2^15.
template <class T, class W>
TENSORAD_INLINE auto centred_cell(W high, int i, W low) {
#ifdef __CUDACC__
  int cell;  // a selector with its top bit set copies that byte's sign
  asm("prmt.b32 %0, %1, %2, %3;"
      : "=r"(cell)
      : "r"(low), "r"(high ^ 0x80808080U), "r"(0x8800 | (0x1110 * (4 + i))));
  return static_cast<T>(cell);
#else
  return convert<T>((((high >> (8 * i)) & 0xffU) << 8) | (low & 0xffU)) - T(0x1p15);
#endif
}

template <class T, bool kHoldsKeys = true>
class PseudoRandom {
 public:
  using V = Lanes<T>;
  static constexpr int kPairs = 3;
  using Block = PhiloxBlock<Words<T>>;

  TENSORAD_INLINE PseudoRandom(uint64_t seed, int64_t first, int64_t stride = 1) : philox_(seed) {
    follow(first, stride);
  }

  // Lane i follows sample first + i * stride.
  TENSORAD_INLINE void follow(int64_t first, int64_t stride) {
    for (int i = 0; i < kWidth<T>; ++i) {
      const auto sample = static_cast<uint64_t>(first + (i * stride));
      set_lane(low_, i, Word<T>{static_cast<uint32_t>(sample)});
      set_lane(high_, i, Word<T>{static_cast<uint32_t>(sample >> 32)});
    }
  }

  // The bits for a stream's draws from 2 * kPairs * index on.
  [[nodiscard]] TENSORAD_INLINE Block block(uint32_t index, uint32_t stream = 0) const {
    return philox_(Block{{low_, Words<T>(index), high_, Words<T>(stream)}});
  }

  // That block's draws. The CPU leaves those from `needed` on at zero; on the GPU, the compiler
  // drops the ones that are not read. Without kQuick, the GPU's float32 draws are as exact as the
  // CPU's.
  template <bool kQuick = true>
  TENSORAD_INLINE void normals(uint32_t index, uint32_t stream, V* draws,
                               [[maybe_unused]] int needed = 2 * kPairs) const {
    const Block bits = block(index, stream);
#ifdef __CUDACC__
    TENSORAD_UNROLL
    for (int i = 0; i < 2 * kPairs; i += 2)
      pair_of<kQuick>(bits.word[i / 2], bits.word[3], i / 2, draws[i], draws[i + 1]);
#else
    for (int i = 0; i < 2 * kPairs; i += 2) {
      if (i < needed) {
        pair(bits, i / 2, draws[i], draws[i + 1]);
      } else {
        draws[i] = draws[i + 1] = V();
      }
    }
#endif
  }

  [[nodiscard]] TENSORAD_INLINE const Philox<kHoldsKeys>& philox() const { return philox_; }
  [[nodiscard]] TENSORAD_INLINE Words<T> low_word() const { return low_; }
  [[nodiscard]] TENSORAD_INLINE Words<T> high_word() const { return high_; }

#ifdef __CUDACC__
  TENSORAD_INLINE static void pair(const Block& bits, int i, V& first, V& second) {
    pair_of(bits.word[i], bits.word[3], i, first, second);
  }
#else
  [[gnu::flatten]] static void pair(const Block& bits, int i, V& first, V& second) {
    using Given = Pieces<2, Words<T>>;
    using Drawn = Pieces<2, V>;
    for (int k = 0; k < Drawn::kCount; ++k) {
      typename Drawn::Piece a;
      typename Drawn::Piece b;
      pair_of(Given::get(bits.word[i], k), Given::get(bits.word[3], k), i, a, b);
      Drawn::set(first, k, a);
      Drawn::set(second, k, b);
    }
  }
#endif

 private:
  // Both are taken at the middle of their cell, so u is never 0 and no draw sits on 0.
  template <bool kQuick = true, class W, class X>
  TENSORAD_INLINE static void pair_of(const W& radius, const W& angles, int i, X& first,
                                      X& second) {
    const X u = (convert<T>(radius) * T(0x1p-32)) + T(0x1p-33);
    if constexpr (kQuick || std::same_as<T, double>) {
      box_muller(u, centred_cell<T>(angles, i, radius), first, second);
    } else {
      box_muller<X>(u, centred_cell<T>(angles, i, radius), first, second);  // not the overload
    }
  }

  Philox<kHoldsKeys> philox_;
  Words<T> low_{}, high_{};  // of the sample's number
};

}  // namespace tensorad::TENSORAD_TARGET
