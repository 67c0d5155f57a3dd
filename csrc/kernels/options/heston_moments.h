// The moments M(p) = E[(S_T / F)^p] of Heston's model, for complex p.
//
// With w = p (p - 1) / 2, b = (kappa - rho xi p) T and c = w xi^2 T^2 / 2, let f solve the Riccati
// equation f' = 1 - b f + c f^2 from f(0) = 0, and let g be its integral. At time 1,
// log M = w T (v0 f + kappa theta T g). Nothing here divides by xi or kappa.
#pragma once

#include "kernels/options/complex.h"
#include "kernels/options/legs.h"

namespace tensorad::TENSORAD_TARGET {

// Z is a complex number, alone or with its derivatives by b and c.
template <class Z>
struct Riccati {
  Z f;
  Z g;
};

// log(1 + y) / y. Near zero it is 2 atanh(s) / y, with s = y / (2 + y).
template <class Z>
TENSORAD_INLINE Z log1p_over(const Z& y) {
  const auto near_zero = rough_abs(primal(y)) < 0.1;
  Z result;
  if (any(near_zero)) {
    const Z inverse = Z(1.0) / (y + 2.0);
    const Z s = y * inverse;
    const Z square = s * s;
    constexpr auto kTerms = series::inverse_odd_numbers_from_three<double, 6>();
    result = ((series::horner(square, kTerms) * square) + 1.0) * (inverse + inverse);
  }
  if (any(!near_zero)) result = select(near_zero, result, log(y + 1.0) / y);
  return result;
}

// For d^2 = b^2 - 4c, in the form whose logarithm stays on its principal branch.
template <class Z>
TENSORAD_INLINE Riccati<Z> riccati_in_closed_form(const Z& b, const Z& c, const Z& d) {
  // b + d and b - d multiply to 4c, which gives the smaller of them without cancellation.
  const auto sum_is_larger = rough_abs(primal(b + d)) >= rough_abs(primal(b - d));
  const Z half_larger = select(sum_is_larger, b + d, b - d) * 0.5;
  const Z half_smaller = c / half_larger;
  const Z decay = (Z(1.0) - exp(-d)) / d;
  const Z y = select(sum_is_larger, half_smaller, half_larger) * decay;
  return {decay / (y + 1.0),
          (Z(1.0) - (decay * log1p_over(y))) / select(sum_is_larger, half_larger, half_smaller)};
}

// For small b and c: f = H' / (1 - cH), where H'' + b H' + c H = 1, by Taylor's series in time.
template <class Z>
TENSORAD_INLINE Riccati<Z> riccati_by_series(const Z& b, const Z& c) {
  Z earlier;
  Z derivative = 1.0;  // the n-th of H, at time 0
  Z h;
  Z slope;
  double inverse_factorial = 1;
  for (int n = 2; n < 17; ++n) {
    slope += derivative * inverse_factorial;
    inverse_factorial /= n;
    h += derivative * inverse_factorial;
    const Z next = -(b * derivative) - (c * earlier);
    earlier = derivative;
    derivative = next;
  }
  const Z y = -(c * h);
  return {slope / (y + 1.0), h * log1p_over(y)};
}

template <class Z>
TENSORAD_INLINE Riccati<Z> solve_riccati(const Z& b, const Z& c, const Z& d) {
  const auto small = rough_abs(primal(b)) < 0.25 && rough_abs(primal(c)) < 0.0625;
  Riccati<Z> result;
  if (any(small)) result = riccati_by_series(b, c);
  if (any(!small)) {
    const Riccati<Z> closed = riccati_in_closed_form(b, c, d);
    result = {select(small, result.f, closed.f), select(small, result.g, closed.g)};
  }
  return result;
}

template <class N>
struct HestonMoments {
  using Z = Complex<N>;

  N moneyness, maturity, v0, kappa, theta, xi, rho;

  struct Coefficients {
    Z w, b, c, d;
  };

  // d^2 is expanded in p, since b^2 and 4c cancel as |rho| nears 1.
  [[nodiscard]] TENSORAD_INLINE Coefficients coefficients(const Z& p) const {
    const Z w = p * (p - 1.0) * 0.5;
    const Z xi_p = p * xi;
    const Z square = (xi_p * ((xi_p * ((rho - 1.0) * (rho + 1.0))) + (xi - (kappa * rho * 2.0)))) +
                     (kappa * kappa);
    return {w, (Z(kappa) - (xi_p * rho)) * maturity, w * (xi * xi * maturity * maturity * 0.5),
            sqrt(square) * maturity};
  }

  // v0 f + kappa theta T g, and likewise for their derivatives.
  [[nodiscard]] TENSORAD_INLINE Z variance(const Z& f, const Z& g) const {
    return (f * v0) + (g * (kappa * theta * maturity));
  }

  // The logarithm of E[(S_T / K)^p].
  [[nodiscard]] TENSORAD_INLINE Z exponent(const Z& p, const Z& w, const Z& f, const Z& g) const {
    return (p * moneyness) + (w * variance(f, g) * maturity);
  }
};

}  // namespace tensorad::TENSORAD_TARGET
