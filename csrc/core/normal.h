// The standard normal distribution, on every number type. Tails keep their relative accuracy.
#pragma once

#include <array>

#include "core/lanes.h"

namespace tensorad::TENSORAD_TARGET {

inline constexpr double kInverseSqrt2Pi = 0.3989422804014326779;

template <class X>
TENSORAD_INLINE X normal_density(const X& x) {
  using T = Element<X>;
  return exp(x * x * T(-0.5)) * T(kInverseSqrt2Pi);
}

#ifdef __CUDACC__
TENSORAD_INLINE float normal_cdf(float x) { return normcdff(x); }
TENSORAD_INLINE double normal_cdf(double x) { return normcdf(x); }
TENSORAD_INLINE float lower_normal_quantile(float p) { return normcdfinvf(p); }
TENSORAD_INLINE double lower_normal_quantile(double p) { return normcdfinv(p); }
#else
template <Plain T>
T normal_cdf(T x) {
  return std::erfc(x * T(-std::numbers::sqrt2 / 2)) / 2;
}

// For x from 0 to 40, (1 + x) exp(x^2 / 2) cdf(-x) is a smooth function of (x - 5) / (x + 5).
// These are the power coefficients of its Chebyshev interpolants, good to 1e-8 and 2e-18.
template <class T>
constexpr auto normal_tail_terms() {
  // clang-format off
  if constexpr (series::kSingle<T>) {
    return std::array<float, 11>{
        0.461515824F, -0.0915523009F, 0.0310307879F, 0.0100031396F, -0.0264061049F, 0.0245283593F,
        -0.0151494465F, 0.00655931511F, -0.00170898394F, -6.31453072e-05F, 0.000193290847F};
  } else {
    return std::array<double, 24>{
        0.46151582985003775, -0.09155228183400893, 0.0310303684259633, 0.010002352385218639,
        -0.02640104296629484, 0.02453696324400684, -0.015170415402622206, 0.00652200066319656,
        -0.0016760723452800739, 7.79163256490584e-06, 0.00018233416175255195,
        -5.360774222767222e-05, -9.896212606057257e-06, 9.060281920731913e-06,
        -6.992262907385447e-08, -1.308244409887214e-06, 1.2695199054090815e-07,
        1.9706217222832033e-07, -2.5082802815636176e-08, -3.126476999981731e-08,
        2.7660428312448296e-09, 4.3090895063281404e-09, -2.012147300082011e-11,
        -2.893224636953319e-10};
  }
  // clang-format on
}

template <class T, int W>
Pack<T, W> normal_cdf(Pack<T, W> x) {
  using P = Pack<T, W>;
  static constexpr auto kTerms = normal_tail_terms<T>();
  static constexpr auto kDecay = series::inverse_factorials<T, 5>(0, 1, -1);
  const P size = series::clamped(abs(x), T(40));
  // The square of the leading bits is exact, and the rest is too small to need more than a series.
  constexpr SameSizeInt<T> kLeading = -(SameSizeInt<T>{1} << (series::kSingle<T> ? 12 : 27));
  const P leading = reinterpret<T>(reinterpret<SameSizeInt<T>>(size) & kLeading);
  const P rest = (size - leading) * (size + leading) * T(0.5);
  const P tail = series::horner((size - 5) / (size + 5), kTerms) / (size + 1) *
                 series::horner(rest, kDecay) * exp(leading * leading * T(-0.5));
  return select(x > T(0), 1 - tail, tail);
}

// For a normal p up to 1/2. A least-squares fit is good to 1e-3, and each Halley step cubes that.
template <class T, int W>
Pack<T, W> lower_normal_quantile(Pack<T, W> p) {
  static constexpr std::array<T, 5> kGuess{T(-0.0316019), T(0.6182019), T(2.3106128), T(-2.4793906),
                                           T(0.8571933)};
  const Pack<T, W> t = sqrt(-2 * log(p));
  Pack<T, W> x = series::horner(1 / sqrt(t), kGuess) - t;
  for (int step = 0; step < (series::kSingle<T> ? 1 : 2); ++step) {
    const Pack<T, W> newton = (normal_cdf(x) - p) / normal_density(x);
    x -= newton / (1 + (x * newton * T(0.5)));
  }
  return x;
}
#endif

template <class V, int N>
TENSORAD_INLINE Dual<V, N> normal_cdf(const Dual<V, N>& x) {
  return x.chain(normal_cdf(x.value), normal_density(x.value));
}

template <class V, int N>
TENSORAD_INLINE Dual<V, N> lower_normal_quantile(const Dual<V, N>& p) {
  const V x = lower_normal_quantile(p.value);
  return p.chain(x, V(1) / normal_density(x));
}

}  // namespace tensorad::TENSORAD_TARGET
