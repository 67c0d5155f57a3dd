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

inline constexpr uint64_t kLowWord = 0xffffffffU;

// The 64-bit product of each lane's low word with b.
inline Lanes<uint64_t> multiply_low_words(Lanes<uint64_t> a, uint32_t b) {
  const auto product = [&](auto x) {
#ifdef __AVX512F__
    return _mm512_maskz_mul_epu32(0xff, __builtin_bit_cast(__m512i, x), _mm512_set1_epi64(b));
#elif defined(__AVX2__)
    return _mm256_mul_epu32(__builtin_bit_cast(__m256i, x), _mm256_set1_epi64x(b));
#elif defined(__SSE2__)
    return _mm_mul_epu32(__builtin_bit_cast(__m128i, x), _mm_set1_epi64x(b));
#else
    return (x & kLowWord) * b;
#endif
  };
  return Lanes<uint64_t>::map(product, a);
}

inline void multiply_wide(Words<double> a, uint32_t b, Words<double>& high, Words<double>& low) {
  const Lanes<uint64_t> product = multiply_low_words(a, b);
  high = product >> 32;
  low = product & kLowWord;
}

// Even and odd lanes are multiplied apart, and their halves interleaved again.
inline void multiply_wide(Words<float> a, uint32_t b, Words<float>& high, Words<float>& low) {
  const auto pairs = __builtin_bit_cast(Lanes<uint64_t>, a);
  const Lanes<uint64_t> even = multiply_low_words(pairs, b);
  const Lanes<uint64_t> odd = multiply_low_words(pairs >> 32, b);
  high = __builtin_bit_cast(Words<float>, (even >> 32) | (odd & ~kLowWord));
  low = __builtin_bit_cast(Words<float>, (even & kLowWord) | (odd << 32));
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
#endif
    return rounds(counter);
  }

 private:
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
