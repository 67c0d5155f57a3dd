// The elementary functions that only tensor ops need, on numbers and on SIMD registers.
#pragma once

#include "core/normal.h"

namespace tensorad::TENSORAD_TARGET::tensor {

using std::cos;
using std::pow;
using std::sin;
using std::tanh;

template <class V>
TENSORAD_INLINE auto is_nan(const V& x) {
  return !(x >= V(-kInfinity<Element<V>>));
}

template <class V>
TENSORAD_INLINE auto is_set(const V& flag) {
  return flag != V();
}

#ifndef __CUDACC__
template <class T, int W, class Function>
TENSORAD_OUTLINE Pack<T, W> by_lane(Function function, Pack<T, W> a, Pack<T, W> b) {
  for (int i = 0; i < W; ++i) set_lane(a, i, function(lane(a, i), lane(b, i)));
  return a;
}

// sin(x + shift pi), for |x| below 1e5. With n the nearest whole number to x / pi + shift, that is
// (-1)^n sin(x - (n - shift) pi). The first two pieces of pi are short enough for exact products.
template <class T, int W>
Pack<T, W> shifted_sine(Pack<T, W> x, T shift) {
  static constexpr auto kTerms =
      series::inverse_factorials<T, series::kSingle<T> ? 6 : 11>(3, 2, -1);
  // NOLINTNEXTLINE(modernize-use-std-numbers): the first piece is pi cut short
  constexpr double kPieces[] = {0x1.921fb544p1, 0x1.0b4611a6p-33, 0x1.3198a2e037073p-68};
  const Pack<T, W> rounded = ((x * T(1 / kPi)) + shift) + series::kRounder<T>;
  const auto turns = convert<double>((rounded - series::kRounder<T>)-shift);
  auto reduced = convert<double>(x);
  for (const double piece : kPieces) reduced -= turns * piece;
  const Pack<T, W> r = convert<T>(reduced);
  const Pack<T, W> sine = r - (r * r * r * series::horner(r * r, kTerms));
  return select((reinterpret<SameSizeInt<T>>(rounded) & 1) != 0, -sine, sine);
}

template <class T, int W>
Pack<T, W> sin(Pack<T, W> x) {
  if (any(abs(x) > T(1e5))) return by_lane([](T a, T) { return std::sin(a); }, x, x);
  return select(x == T(0), x, shifted_sine(x, T(0)));
}

template <class T, int W>
Pack<T, W> cos(Pack<T, W> x) {
  if (any(abs(x) > T(1e5))) return by_lane([](T a, T) { return std::cos(a); }, x, x);
  return shifted_sine(x, T(0.5));
}

// Near 0, where 1 - exp(-2x) would cancel, the quotient of the series of sinh and cosh.
template <class T, int W>
Pack<T, W> tanh(Pack<T, W> x) {
  constexpr int kTerms = series::kSingle<T> ? 5 : 9;
  static constexpr auto kSinh = series::inverse_factorials<T, kTerms>(1, 2, 1);
  static constexpr auto kCosh = series::inverse_factorials<T, kTerms>(0, 2, 1);
  const auto is_near = abs(x) < T(0.6);
  const Pack<T, W> decay = exp(abs(x) * T(-2));
  const Pack<T, W> far = select(x < T(0), decay - T(1), T(1) - decay);
  return select(is_near, x * series::horner(x * x, kSinh), far) /
         select(is_near, series::horner(x * x, kCosh), decay + T(1));
}

template <class T, int W>
Pack<T, W> pow(Pack<T, W> base, Pack<T, W> exponent) {
  return by_lane([](T a, T b) { return std::pow(a, b); }, base, exponent);
}
#endif

// pow, with the usual exponents by arithmetic.
template <class V>
TENSORAD_INLINE V power(const V& base, const V& exponent) {
  using T = Element<V>;
  if (all(exponent == V(T(2)))) return base * base;
  if (all(exponent == V(T(1)))) return base;
  if (all(exponent == V(T(3)))) return base * base * base;
  if (all(exponent == V(T(-1)))) return V(T(1)) / base;
  if (all(abs(exponent) == V(T(0.5)) && base > V()))
    return select(exponent > V(), sqrt(base), V(T(1)) / sqrt(base));
  return pow(base, exponent);
}

}  // namespace tensorad::TENSORAD_TARGET::tensor
