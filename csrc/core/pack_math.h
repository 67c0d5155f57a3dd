// Elementary functions on SIMD registers: a range reduction, then a Taylor series that is long
// enough to reach the last bit. Infinities and NaN behave as in <cmath>.
#pragma once

#include <limits>

#include "core/pack.h"
#include "core/series.h"

namespace tensorad::TENSORAD_TARGET {
namespace series {

// exp(r) 2^n, for |r| <= ln(2) / 2 and `rounded` = kRounder + n. Overflow and gradual underflow
// come from the scaling, which is one instruction of AVX-512 and otherwise two products.
template <class T, int W>
[[gnu::always_inline]] inline Pack<T, W> scaled_exp(Pack<T, W> r, Pack<T, W> rounded) {
#ifdef __AVX512F__
  const auto scaled = [](auto growth, auto n) {
    if constexpr (kSingle<T>) {
      return _mm512_maskz_scalef_ps(0xffff, growth, n);
    } else {
      return _mm512_maskz_scalef_pd(0xff, growth, n);
    }
  };
  return Pack<T, W>::map(scaled, horner(r, kExpTerms<T>), rounded - kRounder<T>);
#else
  using Bits = std::make_unsigned_t<SameSizeInt<T>>;
  const Pack<Bits, W> biased_sum = reinterpret<Bits>(rounded) + (2 * kExponentBias<T>);
  const Pack<Bits, W> half = biased_sum >> 1;
  return horner(r, kExpTerms<T>) * reinterpret<T>(half << kMantissaBits<T>) *
         reinterpret<T>((biased_sum - half) << kMantissaBits<T>);
#endif
}

template <class T, int W>
[[gnu::always_inline]] inline Pack<T, W> clamped(Pack<T, W> x, T bound) {
#ifdef __AVX512F__  // each gives its second operand if that is NaN
  const auto between = [](auto part, auto high) {
    if constexpr (kSingle<T>) {
      return _mm512_maskz_max_ps(0xffff, -high, _mm512_maskz_min_ps(0xffff, high, part));
    } else {
      return _mm512_maskz_max_pd(0xff, -high, _mm512_maskz_min_pd(0xff, high, part));
    }
  };
  return Pack<T, W>::map(between, x, Pack<T, W>(bound));
#elif defined(__AVX2__)
  const auto between = [](auto part, auto high) {
    if constexpr (kSingle<T>) {
      return _mm256_max_ps(-high, _mm256_min_ps(high, part));
    } else {
      return _mm256_max_pd(-high, _mm256_min_pd(high, part));
    }
  };
  return Pack<T, W>::map(between, x, Pack<T, W>(bound));
#else
  x = select(x > bound, bound, x);
  return select(x < -bound, -bound, x);
#endif
}

}  // namespace series

template <class T, int W>
[[gnu::always_inline]] inline Pack<T, W> abs(Pack<T, W> x) {
  using Bits = SameSizeInt<T>;
  return reinterpret<T>(reinterpret<Bits>(x) & std::numeric_limits<Bits>::max());
}

template <class T, int W>
Pack<T, W> sqrt(Pack<T, W> x) {
  const auto roots = [](auto part) {
    TENSORAD_UNROLL
    for (size_t i = 0; i < sizeof(part) / sizeof(T); ++i) part[i] = std::sqrt(part[i]);
    return part;
  };
  return Pack<T, W>::map(roots, x);
}

template <class T, int W>
Pack<T, W> exp(Pack<T, W> x) {
  const auto of_piece = [](auto piece) __attribute__((always_inline)) {
    piece = series::clamped(piece, T(series::kSingle<T> ? 105 : 746));
    const auto rounded = (piece * T(kLog2E)) + series::kRounder<T>;
    const auto n = rounded - series::kRounder<T>;
    return series::scaled_exp((piece - (n * T(series::kLn2High))) - (n * T(series::kLn2Low)),
                              rounded);
  };
  by_pieces(x, of_piece, x);
  return x;
}

template <class T, int W>
Pack<T, W> exp2(Pack<T, W> x) {
  const auto of_piece = [](auto piece) __attribute__((always_inline)) {
    piece = series::clamped(piece, T(series::kSingle<T> ? 151 : 1076));
    const auto rounded = piece + series::kRounder<T>;
    return series::scaled_exp((piece - (rounded - series::kRounder<T>)) * T(kLn2), rounded);
  };
  by_pieces(x, of_piece, x);
  return x;
}

// log(x 2^-shift) for a positive, normal x. With x = m 2^e and m in [sqrt(1/2), sqrt(2)),
// log m = 2 atanh(s), where s = (m - 1) / (m + 1).
template <class T, int W>
Pack<T, W> log_of_normal(Pack<T, W> x, Pack<T, W> shift) {
  static constexpr auto kTerms =
      series::inverse_odd_numbers_from_three<T, series::kSingle<T> ? 4 : 10>();
  using Bits = std::make_unsigned_t<SameSizeInt<T>>;
  constexpr int kMantissa = series::kMantissaBits<T>;
  constexpr auto kLowest = __builtin_bit_cast(Bits, T(0.70710678118654752));
  const Pack<Bits, W> bits = reinterpret<Bits>(x) + (__builtin_bit_cast(Bits, T(1)) - kLowest);
  const Pack<T, W> e =
      reinterpret<T>((bits >> kMantissa) | __builtin_bit_cast(Bits, series::kRounder<T>)) -
      (series::kRounder<T> + series::kExponentBias<T>)-shift;
  const Pack<T, W> f = reinterpret<T>((bits & ((Bits{1} << kMantissa) - 1)) + kLowest) - 1;
  const Pack<T, W> s = f / (f + 2);
  // 2s = f - sf, which leaves the exact f as the leading term.
  const Pack<T, W> rest = s * ((2 * s * s * series::horner(s * s, kTerms)) - f);
  return (e * T(series::kLn2High)) + (f + (rest + (e * T(series::kLn2Low))));
}

template <class T, int W>
Pack<T, W> log(Pack<T, W> x) {
  using P = Pack<T, W>;
  constexpr int kLift = series::kMantissaBits<T>;
  const auto subnormal = x < std::numeric_limits<T>::min();
  const P finite = log_of_normal(select(subnormal, x * static_cast<T>(int64_t{1} << kLift), x),
                                 select(subnormal, P(T(kLift)), P()));
  return select(x > T(0), select(x < kInfinity<T>, finite, x),
                select(x == T(0), P(-kInfinity<T>), P(kNaN<T>)));
}

// The second term gives back what rounding 1 + x lost.
template <class T, int W>
Pack<T, W> log1p(Pack<T, W> x) {
  const Pack<T, W> sum = x + 1;
  return log(sum) + select(sum > T(0) && sum < kInfinity<T>, (x - (sum - 1)) / sum, Pack<T, W>());
}

// The sine and cosine of pi x, for |x| <= 1. Each is a sine over [-pi/2, pi/2].
template <class T, int W>
void sincospi(Pack<T, W> x, Pack<T, W>* sine, Pack<T, W>* cosine) {
  static constexpr auto kTerms =
      series::inverse_factorials<T, series::kSingle<T> ? 7 : 11>(1, 2, -1);
  const auto sinpi = [](Pack<T, W> half_turns) {
    const Pack<T, W> angle = half_turns * T(kPi);
    return angle * series::horner(angle * angle, kTerms);
  };
  *sine = sinpi(select(x > T(0.5), 1 - x, select(x < T(-0.5), -1 - x, x)));
  *cosine = sinpi(T(0.5) - abs(x));
}

}  // namespace tensorad::TENSORAD_TARGET
