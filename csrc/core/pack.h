// A SIMD register, or a few, as a number type. CPU targets only.
#pragma once

#include <cstdint>
#include <functional>
#include <type_traits>

#include "core/scalar.h"
#include "core/vector.h"

#ifdef __SSE2__
#include <immintrin.h>
#endif

namespace tensorad::TENSORAD_TARGET {

template <class T>
using SameSizeInt = std::conditional_t<sizeof(T) == 4, int32_t, int64_t>;

// Each lane is all ones or all zeros.
template <class I, int W>
struct Mask {
  Native<I, W> bits{};

  Mask() = default;
  Mask(Native<I, W> native) : bits(native) {}
  Mask(bool value)
      : bits(by_register<I, W>([&](auto x) { return x - static_cast<I>(value); }, Native<I, W>{})) {
  }

  friend Mask operator&&(Mask a, Mask b) {
    return by_register<I, W>(std::bit_and(), a.bits, b.bits);
  }
  friend Mask operator||(Mask a, Mask b) {
    return by_register<I, W>(std::bit_or(), a.bits, b.bits);
  }
  friend Mask operator!(Mask a) { return by_register<I, W>(std::bit_not(), a.bits); }
};

template <class T, int W>
struct Pack {
  using Condition = Mask<SameSizeInt<T>, W>;
  Native<T, W> v{};

  Pack() = default;
  Pack(Native<T, W> native) : v(native) {}
  Pack(T value) : v(by_register<T, W>([&](auto zero) { return value - zero; }, Native<T, W>{})) {}

  template <class Function, class... Packs>
  [[gnu::always_inline]] static Pack map(Function function, const Packs&... x) {
    return by_register<T, W>(function, x.v...);
  }

  friend Pack operator+(Pack a, Pack b) { return map(std::plus(), a, b); }
  friend Pack operator-(Pack a, Pack b) { return map(std::minus(), a, b); }
  friend Pack operator*(Pack a, Pack b) { return map(std::multiplies(), a, b); }
  friend Pack operator/(Pack a, Pack b) { return map(std::divides(), a, b); }
  friend Pack operator&(Pack a, Pack b) { return map(std::bit_and(), a, b); }
  friend Pack operator|(Pack a, Pack b) { return map(std::bit_or(), a, b); }
  friend Pack operator^(Pack a, Pack b) { return map(std::bit_xor(), a, b); }
  friend Pack operator<<(Pack a, int bits) {
    return map([&](auto x) { return x << bits; }, a);
  }
  friend Pack operator>>(Pack a, int bits) {
    return map([&](auto x) { return x >> bits; }, a);
  }
  friend Pack operator-(Pack a) { return map(std::negate(), a); }
  Pack& operator+=(Pack other) { return *this = *this + other; }
  Pack& operator-=(Pack other) { return *this = *this - other; }
  Pack& operator*=(Pack other) { return *this = *this * other; }

  friend Condition operator<(Pack a, Pack b) { return test(std::less(), a, b); }
  friend Condition operator<=(Pack a, Pack b) { return test(std::less_equal(), a, b); }
  friend Condition operator>(Pack a, Pack b) { return test(std::greater(), a, b); }
  friend Condition operator>=(Pack a, Pack b) { return test(std::greater_equal(), a, b); }
  friend Condition operator==(Pack a, Pack b) { return test(std::equal_to(), a, b); }
  friend Condition operator!=(Pack a, Pack b) { return test(std::not_equal_to(), a, b); }
  friend Pack select(Condition mask, Pack yes, Pack no) {
    return by_register<T, W>([](auto bits, auto a, auto b) { return bits ? a : b; }, mask.bits,
                             yes.v, no.v);
  }

 private:
  template <class Comparison>
  [[gnu::always_inline]] static Condition test(Comparison comparison, const Pack& a,
                                               const Pack& b) {
    return by_register<SameSizeInt<T>, W>(comparison, a.v, b.v);
  }
};

template <class T, int W>
struct ElementOf<Pack<T, W>> {
  using type = T;
};

// A pack of many registers as packs of kRegisters. A long formula takes it piece by piece, or the
// compiler would do each step for every register, and spill them all.
template <int kRegisters, class P>
struct Pieces {
  using T = Element<P>;
  static constexpr int kLanes = smaller<int>(sizeof(P), kRegisters* kRegisterBytes) / sizeof(T);
  static constexpr int kCount = sizeof(P) / sizeof(T) / kLanes;
  using Piece = Pack<T, kLanes>;

  [[gnu::always_inline]] static Piece get(const P& x, [[maybe_unused]] int i) {
    if constexpr (kCount == 1) {
      return x;
    } else if constexpr (kRegisters == 1) {
      return x.v.part[i];
    } else {
      Piece piece;
      TENSORAD_UNROLL
      for (int k = 0; k < kRegisters; ++k) piece.v.part[k] = x.v.part[(i * kRegisters) + k];
      return piece;
    }
  }

  [[gnu::always_inline]] static void set(P& x, [[maybe_unused]] int i, const Piece& piece) {
    if constexpr (kCount == 1) {
      x = piece;
    } else if constexpr (kRegisters == 1) {
      x.v.part[i] = piece.v;
    } else {
      TENSORAD_UNROLL
      for (int k = 0; k < kRegisters; ++k) x.v.part[(i * kRegisters) + k] = piece.v.part[k];
    }
  }
};

// result = function(x...), where the result may be one of them.
template <class P, class Function, class... Packs>
[[gnu::always_inline]] inline void by_pieces(P& result, Function function, const Packs&... x) {
  using Own = Pieces<2, P>;
  for (int i = 0; i < Own::kCount; ++i) Own::set(result, i, function(Own::get(x, i)...));
}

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
  if constexpr (kNeedsRegisters<I, W>) {
    Mask<I, Registers<I, W>::kLanes> all_parts;
    for (const auto& part : mask.bits.part) all_parts.bits |= part;
    return any(all_parts);
  } else {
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
}

template <class To, class T, int W>
Pack<To, W> convert(Pack<T, W> x) {
  if constexpr (sizeof(To) == sizeof(T)) {
    return by_register<To, W>(
        [](auto part) {
          return __builtin_convertvector(part, BuiltIn<To, sizeof(part) / sizeof(T)>);
        },
        x.v);
  } else {
    const auto whole = __builtin_bit_cast(BuiltIn<T, W>, x.v);
    return __builtin_bit_cast(Native<To, W>, __builtin_convertvector(whole, BuiltIn<To, W>));
  }
}

template <class To, class T, int W>
Pack<To, W> reinterpret(Pack<T, W> x) {
  return by_register<To, W>(std::identity(), x.v);
}

}  // namespace tensorad::TENSORAD_TARGET
