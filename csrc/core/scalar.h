// The vocabulary of the shared maths on plain numbers. pack.h repeats it for SIMD registers and
// dual.h for dual numbers, so that a formula is written once for all three.
#pragma once

#include <cmath>
#include <concepts>
#include <cstdint>
#include <limits>
#include <numbers>

#include "core/series.h"
#include "core/target.h"

namespace tensorad::TENSORAD_TARGET {

template <class T>
concept Plain = std::is_arithmetic_v<T>;

template <class T>
inline constexpr T kInfinity = std::numeric_limits<T>::infinity();
template <class T>
inline constexpr T kNaN = std::numeric_limits<T>::quiet_NaN();
template <class T>
inline constexpr T kEpsilon = std::numeric_limits<T>::epsilon();
inline constexpr double kLn2 = std::numbers::ln2;
inline constexpr double kLog2E = std::numbers::log2e;
inline constexpr double kPi = std::numbers::pi;

using std::abs;
using std::exp2;
using std::log;
using std::log1p;
using std::sqrt;

#ifdef __CUDACC__
TENSORAD_INLINE float exp(float x) { return expf(x); }

// An instruction holds a float64 constant only if it has at most 21 significant bits; any other
// takes one or two more to load. Times 13!, the series' coefficients from r^3 on are such integers.
TENSORAD_INLINE double exp(double x) {
  constexpr auto kTerms = series::falling_products<11>(13);
  constexpr double kInverseFactorial = 1 / (6 * kTerms[0]);
  const double rounded = (x * kLog2E) + series::kRounder<double>;
  const double n = rounded - series::kRounder<double>;
  const double r = (x - (n * series::kLn2High)) - (n * series::kLn2Low);
  const double tail = (series::horner(r, kTerms) * (r * kInverseFactorial)) + 0.5;
  const double reduced = (((tail * r) + 1) * r) + 1;
  if (!(abs(x) < 700)) return ::exp(x);  // 2^n would leave the exponent's range
  return __hiloint2double(__double2hiint(reduced) + (__double2loint(rounded) << 20),
                          __double2loint(reduced));
}
#else
using std::exp;
#endif

TENSORAD_INLINE bool any(bool mask) { return mask; }

template <Plain T>
TENSORAD_INLINE T select(bool mask, T yes, T no) {
  return mask ? yes : no;
}

template <Plain T>
TENSORAD_INLINE T lane(T x, int /*index*/) {
  return x;
}

template <Plain T>
TENSORAD_INLINE void set_lane(T& x, int /*index*/, T value) {
  x = value;
}

template <class To, Plain T>
TENSORAD_INLINE To convert(T x) {
  return static_cast<To>(x);
}

template <class T>
TENSORAD_HOST_INLINE constexpr T smaller(T a, T b) {
  return b < a ? b : a;
}

template <class T>
TENSORAD_HOST_INLINE constexpr T larger(T a, T b) {
  return a < b ? b : a;
}

TENSORAD_HOST_INLINE constexpr int64_t divide_up(int64_t count, int64_t step) {
  return (count + step - 1) / step;
}

// How many of `count` rising values are at most x, by bisection.
template <class T, class At>
TENSORAD_INLINE int count_up_to(T x, int count, At at) {
  int low = 0;
  while (low < count) {
    const int middle = (low + count) / 2;
    if (at(middle) <= x) {
      low = middle + 1;
    } else {
      count = middle;
    }
  }
  return low;
}

// The element type of a number or a register.
template <class V>
struct ElementOf {
  using type = V;
};
template <class V>
using Element = typename ElementOf<V>::type;

}  // namespace tensorad::TENSORAD_TARGET
