// Philox4x32-10 (Salmon, Moraes, Dror and Shaw, 2011): 128 random bits from a counter and a key.
#pragma once

#include <cstdint>

#include "core/lanes.h"

namespace tensorad::TENSORAD_TARGET {

// Words<T> holds a 32-bit word for each lane of Lanes<T>, zero-extended where T is 64 bits wide.
#ifdef __CUDACC__
template <class T>
using Word = uint32_t;
template <class T>
using Words = uint32_t;

TENSORAD_INLINE void multiply_wide(uint32_t a, uint32_t b, uint32_t& high, uint32_t& low) {
  // In C++ the compiler may widen the words first, and then adds a zero to each product.
  asm("{ .reg .u64 p; mul.wide.u32 p, %2, %3; mov.b64 {%0, %1}, p; }"
      : "=r"(low), "=r"(high)
      : "r"(a), "r"(b));
}
#else
template <class T>
using Word = std::make_unsigned_t<SameSizeInt<T>>;
template <class T>
using Words = Lanes<Word<T>>;

// A register of words, each in the low half of a 64-bit lane. The rounds ignore the high halves.
struct LowWords {
  using Bits = Pack<uint64_t, kRegisterBytes / sizeof(uint64_t)>;
  using Halves = Pack<uint32_t, kRegisterBytes / sizeof(uint32_t)>;
  static constexpr uint64_t kLow = 0xffffffffU;

  Bits bits;

  friend LowWords operator^(LowWords a, LowWords b) { return {a.bits ^ b.bits}; }
  friend LowWords operator^(LowWords a, uint32_t b) {
    return {a.bits ^ __builtin_bit_cast(Bits, Halves(b))};
  }
};

inline void multiply_wide(LowWords a, uint32_t b, LowWords& high, LowWords& low) {
  const auto product = [&](auto x) {
#ifdef __AVX512F__
    return _mm512_maskz_mul_epu32(0xff, __builtin_bit_cast(__m512i, x), _mm512_set1_epi64(b));
#elif defined(__AVX2__)
    return _mm256_mul_epu32(__builtin_bit_cast(__m256i, x), _mm256_set1_epi64x(b));
#elif defined(__SSE2__)
    return _mm_mul_epu32(__builtin_bit_cast(__m128i, x), _mm_set1_epi64x(b));
#else
    return (x & LowWords::kLow) * b;
#endif
  };
  low.bits = LowWords::Bits::map(product, a.bits);
  high.bits = low.bits >> 32;
}
#endif

template <class W>
struct PhiloxBlock {
  W word[4];
};

// On the GPU, kHoldsKeys spends twenty registers on the rounds' keys, to save as many additions.
template <bool kHoldsKeys>
class Philox {
 public:
  TENSORAD_INLINE explicit Philox(uint64_t key) {
    TENSORAD_UNROLL
    for (uint32_t round = 0; round < kRounds; ++round) {
      keys_[round][0] = static_cast<uint32_t>(key) + (round * 0x9E3779B9U);
      keys_[round][1] = static_cast<uint32_t>(key >> 32) + (round * 0xBB67AE85U);
#ifdef __CUDACC__
      // Hides where the keys came from, or the compiler works them out again for every block.
      if constexpr (kHoldsKeys) {
        asm volatile("mov.b32 %0, %0; mov.b32 %1, %1;"
                     : "+r"(keys_[round][0]), "+r"(keys_[round][1]));
      }
#endif
    }
  }

  template <class W>
  TENSORAD_INLINE PhiloxBlock<W> operator()(PhiloxBlock<W> counter) const {
#ifdef __CUDACC__
    if constexpr (!kHoldsKeys) {
      // Or the compiler would take the rounds' keys out of the caller's loop, and spill them.
      uint64_t key = keys_[0][0] | (uint64_t{keys_[0][1]} << 32);
      asm volatile("" : "+l"(key));
      return Philox(key).rounds(counter);
    }
    return rounds(counter);
#else
    using Own = Pieces<1, W>;
    for (int i = 0; i < Own::kCount; ++i) {
      PhiloxBlock<LowWords::Bits> piece;
      TENSORAD_UNROLL
      for (int k = 0; k < 4; ++k)
        piece.word[k] = __builtin_bit_cast(LowWords::Bits, Own::get(counter.word[k], i));
      piece = of_register(piece, sizeof(Element<W>) == sizeof(uint32_t));
      TENSORAD_UNROLL
      for (int k = 0; k < 4; ++k)
        Own::set(counter.word[k], i, __builtin_bit_cast(typename Own::Piece, piece.word[k]));
    }
    return counter;
#endif
  }

 private:
#ifndef __CUDACC__
  // If each lane has two words, the odd ones go through the rounds apart from the even ones.
  [[nodiscard, gnu::always_inline]] PhiloxBlock<LowWords::Bits> of_register(
      const PhiloxBlock<LowWords::Bits>& counter, bool has_two_words) const {
    const auto& [a, b, c, d] = counter.word;
    const auto even = rounds<LowWords>({{{a}, {b}, {c}, {d}}});
    PhiloxBlock<LowWords> odd{};
    if (has_two_words) odd = rounds<LowWords>({{{a >> 32}, {b >> 32}, {c >> 32}, {d >> 32}}});
    PhiloxBlock<LowWords::Bits> result;
    TENSORAD_UNROLL
    for (int k = 0; k < 4; ++k)
      result.word[k] = (even.word[k].bits & LowWords::kLow) | (odd.word[k].bits << 32);
    return result;
  }
#endif

  template <class W>
  [[nodiscard]] TENSORAD_INLINE PhiloxBlock<W> rounds(PhiloxBlock<W> counter) const {
    TENSORAD_UNROLL
    for (const auto& key : keys_) {
      W high0;
      W low0;
      W high1;
      W low1;
      multiply_wide(counter.word[0], 0xD2511F53U, high0, low0);
      multiply_wide(counter.word[2], 0xCD9E8D57U, high1, low1);
      counter = {{high1 ^ counter.word[1] ^ key[0], low1, high0 ^ counter.word[3] ^ key[1], low0}};
    }
    return counter;
  }

  static constexpr uint32_t kRounds = 10;
  uint32_t keys_[kRounds][2] = {};
};

}  // namespace tensorad::TENSORAD_TARGET
