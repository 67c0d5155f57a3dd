// Complex numbers over float64 lanes, or over dual numbers of them. Branches are the principal
// ones.
#pragma once

#include <concepts>

#include "core/lanes.h"

namespace tensorad::TENSORAD_TARGET {

#ifndef __CUDACC__
// Three halvings bring the tangent of the angle from the real axis below 0.2.
template <int W>
Pack<double, W> atan2(Pack<double, W> y, Pack<double, W> x) {
  using P = Pack<double, W>;
  static constexpr auto kTerms = series::inverse_odd_numbers_from_three<double, 10>();
  P t = y / (sqrt((x * x) + (y * y)) + abs(x));
  for (int i = 0; i < 2; ++i) t = t / (1 + sqrt(1 + (t * t)));
  const P angle = 8 * (t - (t * t * t * series::horner(-t * t, kTerms)));
  return select(x < 0.0, select(y < 0.0, P(-kPi), P(kPi)) - angle, angle);
}
#endif

template <class N>
struct Complex {
  N re{};
  N im{};

  Complex() = default;
  template <std::convertible_to<N> Real>
  TENSORAD_INLINE Complex(const Real& real) : re(real) {}
  TENSORAD_INLINE Complex(const N& real, const N& imaginary) : re(real), im(imaginary) {}

  friend TENSORAD_INLINE Complex operator+(const Complex& a, const Complex& b) {
    return {a.re + b.re, a.im + b.im};
  }
  friend TENSORAD_INLINE Complex operator-(const Complex& a, const Complex& b) {
    return {a.re - b.re, a.im - b.im};
  }
  friend TENSORAD_INLINE Complex operator-(const Complex& a) { return {-a.re, -a.im}; }
  friend TENSORAD_INLINE Complex operator*(const Complex& a, const Complex& b) {
    return {(a.re * b.re) - (a.im * b.im), (a.re * b.im) + (a.im * b.re)};
  }
  template <std::convertible_to<N> Real>
  friend TENSORAD_INLINE Complex operator*(const Complex& a, const Real& b) {
    return {a.re * b, a.im * b};
  }
  friend TENSORAD_INLINE Complex operator/(const Complex& a, const Complex& b) {
    return a * (Complex(b.re, -b.im) * (N(1.0) / ((b.re * b.re) + (b.im * b.im))));
  }

  TENSORAD_INLINE Complex& operator+=(const Complex& other) { return *this = *this + other; }
};

template <class Condition, class N>
TENSORAD_INLINE Complex<N> select(Condition mask, const Complex<N>& yes, const Complex<N>& no) {
  return {select(mask, yes.re, no.re), select(mask, yes.im, no.im)};
}

// The modulus of the value, to within a factor of sqrt(2).
template <class N>
TENSORAD_INLINE Primal<N> rough_abs(const Complex<N>& z) {
  return abs(primal(z.re)) + abs(primal(z.im));
}

template <class V>
TENSORAD_INLINE Complex<V> exp(const Complex<V>& z) {
  const V turns = z.im * (0.5 / kPi);
  const V rest = turns - ((turns + series::kRounder<double>)-series::kRounder<double>);
  V sine;
  V cosine;
  sincospi(keep(abs(rest) <= 0.5, rest + rest), &sine, &cosine);  // a huge angle has no digits left
  return Complex<V>(cosine, sine) * exp(z.re);
}

template <class V>
TENSORAD_INLINE Complex<V> log(const Complex<V>& z) {
  return {log((z.re * z.re) + (z.im * z.im)) * 0.5, atan2(z.im, z.re)};
}

template <class V>
TENSORAD_INLINE Complex<V> sqrt(const Complex<V>& z) {
  const V large = sqrt((sqrt((z.re * z.re) + (z.im * z.im)) + abs(z.re)) * 0.5);
  const V small = z.im * 0.5 / large;
  return select(z.re >= 0.0, Complex<V>(large, small),
                Complex<V>(abs(small), select(z.im < 0.0, -large, large)));
}

// f(z) for an analytic f, given f and f' at the value of z.
template <class V>
TENSORAD_INLINE Complex<Dual<V>> analytic(const Complex<Dual<V>>& z, const Complex<V>& f,
                                          const Complex<V>& slope) {
  const Complex<V> change = slope * Complex<V>(z.re.tangent[0], z.im.tangent[0]);
  return {Dual<V>::of(f.re, [&](int) { return change.re; }),
          Dual<V>::of(f.im, [&](int) { return change.im; })};
}

template <class V>
TENSORAD_INLINE Complex<Dual<V>> exp(const Complex<Dual<V>>& z) {
  const Complex<V> value = exp(Complex<V>(z.re.value, z.im.value));
  return analytic(z, value, value);
}

template <class V>
TENSORAD_INLINE Complex<Dual<V>> log(const Complex<Dual<V>>& z) {
  const Complex<V> at(z.re.value, z.im.value);
  return analytic(z, log(at), Complex<V>(1.0) / at);
}

template <class V>
TENSORAD_INLINE Complex<Dual<V>> sqrt(const Complex<Dual<V>>& z) {
  const Complex<V> root = sqrt(Complex<V>(z.re.value, z.im.value));
  return analytic(z, root, Complex<V>(0.5) / root);
}

}  // namespace tensorad::TENSORAD_TARGET
