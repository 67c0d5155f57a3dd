// A SIMD register as a number type, on the compiler's vector extensions. CPU targets only.
#pragma once

#include <cstdint>
#include <type_traits>

#include "core/scalar.h"

#ifdef __SSE2__
#include <immintrin.h>
#endif

namespace tensorad::TENSORAD_TARGET {

#ifdef __AVX512F__
inline constexpr int kRegisterBytes = 64;
#elif defined(__AVX2__)
inline constexpr int kRegisterBytes = 32;
#else
inline constexpr int kRegisterBytes = 16;
#endif

// GCC drops the attribute from an alias template, hence the struct.
template <class T, int W>
struct NativeOf {
  typedef T type __attribute__((vector_size(W * sizeof(T))));  // NOLINT(modernize-use-using)
};
template <class T, int W>
using Native = typename NativeOf<T, W>::type;

template <class T>
using SameSizeInt = std::conditional_t<sizeof(T) == 4, int32_t, int64_t>;

// Each lane is all ones or all zeros.
template <class I, int W>
struct Mask {
  Native<I, W> bits{};

  Mask() = default;
  Mask(Native<I, W> native) : bits(native) {}
  Mask(bool value) : bits(Native<I, W>{} - static_cast<I>(value)) {}

  friend Mask operator&&(Mask a, Mask b) { return a.bits & b.bits; }
  friend Mask operator||(Mask a, Mask b) { return a.bits | b.bits; }
  friend Mask operator!(Mask a) { return ~a.bits; }
};

template <class T, int W>
struct Pack {
  using Condition = Mask<SameSizeInt<T>, W>;
  Native<T, W> v{};

  Pack() = default;
  Pack(Native<T, W> native) : v(native) {}
  Pack(T value) : v(value - Native<T, W>{}) {}

  friend Pack operator+(Pack a, Pack b) { return a.v + b.v; }
  friend Pack operator-(Pack a, Pack b) { return a.v - b.v; }
  friend Pack operator*(Pack a, Pack b) { return a.v * b.v; }
  friend Pack operator/(Pack a, Pack b) { return a.v / b.v; }
  friend Pack operator&(Pack a, Pack b) { return a.v & b.v; }
  friend Pack operator|(Pack a, Pack b) { return a.v | b.v; }
  friend Pack operator^(Pack a, Pack b) { return a.v ^ b.v; }
  friend Pack operator<<(Pack a, int bits) { return a.v << bits; }
  friend Pack operator>>(Pack a, int bits) { return a.v >> bits; }
  friend Pack operator-(Pack a) { return -a.v; }
  Pack& operator+=(Pack other) { return *this = *this + other; }
  Pack& operator-=(Pack other) { return *this = *this - other; }
  Pack& operator*=(Pack other) { return *this = *this * other; }

  friend Condition operator<(Pack a, Pack b) { return condition(a.v < b.v); }
  friend Condition operator<=(Pack a, Pack b) { return condition(a.v <= b.v); }
  friend Condition operator>(Pack a, Pack b) { return condition(a.v > b.v); }
  friend Condition operator>=(Pack a, Pack b) { return condition(a.v >= b.v); }
  friend Condition operator==(Pack a, Pack b) { return condition(a.v == b.v); }
  friend Condition operator!=(Pack a, Pack b) { return condition(a.v != b.v); }
  friend Pack select(Condition mask, Pack yes, Pack no) { return mask.bits ? yes.v : no.v; }

 private:
  template <class Comparison>
  static Condition condition(Comparison lanes) {
    return __builtin_bit_cast(Native<SameSizeInt<T>, W>, lanes);
  }
};

template <class T, int W>
struct ElementOf<Pack<T, W>> {
  using type = T;
};

template <class T, int W>
T lane(const Pack<T, W>& x, int index) {
  return x.v[index];
}

template <class I, int W>
bool lane(const Mask<I, W>& mask, int index) {
  return mask.bits[index] != 0;
}

template <class T, int W>
void set_lane(Pack<T, W>& x, int index, T value) {
  x.v[index] = value;
}

template <class I, int W>
bool any(Mask<I, W> mask) {
#ifdef __AVX512F__
  const auto bits = __builtin_bit_cast(__m512i, mask.bits);
  return _mm512_test_epi32_mask(bits, bits) != 0;
#elif defined(__AVX2__)
  return _mm256_movemask_epi8(__builtin_bit_cast(__m256i, mask.bits)) != 0;
#else
  I bits = 0;
  for (int i = 0; i < W; ++i) bits |= mask.bits[i];
  return bits != 0;
#endif
}

template <class To, class T, int W>
Pack<To, W> convert(Pack<T, W> x) {
  return __builtin_convertvector(x.v, Native<To, W>);
}

template <class To, class T, int W>
Pack<To, W> reinterpret(Pack<T, W> x) {
  return __builtin_bit_cast(Native<To, W>, x.v);
}

}  // namespace tensorad::TENSORAD_TARGET
