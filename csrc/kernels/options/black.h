// Black's formula without cancellation, and its gradient.
//
// Let a = |moneyness|, s be the total volatility, and near, far = a / s -+ s / 2. The time value,
// as a share of the smaller leg, is density(near) (Y(near) - Y(far)), where Y is the Mills ratio
// cdf(-z) / density(z). Its slope by s is density(near).
#pragma once

#include <array>

#include "core/normal.h"
#include "kernels/options/legs.h"

namespace tensorad::TENSORAD_TARGET {

// From z = -1 on, Y(z) = u P(8u - 1) with u = 1 / (z + 5). These are the power coefficients of the
// Chebyshev interpolants of P, good to 5e-8 and 3e-17.
template <class T>
constexpr auto mills_ratio_terms() {
  // clang-format off
  if constexpr (series::kSingle<T>) {
    return std::array<float, 13>{
        2.43672239F, 3.08194093F, 3.15056174F, 2.58790465F, 1.66617443F, 0.790096548F, 0.228509745F,
        0.00106604339F, -0.0303897682F, -0.00800621843F, 0.00270389989F, 0.00110170952F,
        -0.000178807599F};
  } else {
    return std::array<double, 27>{
        2.4367223896808263, 3.0819402579793405, 3.1505617922249285, 2.5879236935411605,
        1.6661728137104885, 0.7899415257443124, 0.22852289207127396, 0.001615237810540207,
        -0.03043653126653107, -0.008979018992096967, 0.0027875622891502996, 0.0019857861329677057,
        -0.0002570616963185239, -0.00038872638210935104, 3.815632952947155e-05,
        7.82457800784698e-05, -1.1589411296817224e-05, -1.6036644923225077e-05,
        4.341399968870757e-06, 3.1133696454951424e-06, -1.4783238858857024e-06,
        -5.111006862395233e-07, 4.075175766197264e-07, 5.966437413226055e-08,
        -7.896174648679154e-08, -3.495214697284449e-09, 7.84342532638697e-09};
  }
  // clang-format on
}

// With `shortfall`, Y(-near) + Y(far), which gives one minus the share and needs near <= 1.
// Otherwise Y(near) - Y(far), which needs near >= -1. That comes from the divided difference of P,
// so it keeps its relative accuracy however small s is.
template <class V, class Condition>
TENSORAD_INLINE V mills_spread(V near, V s, Condition shortfall) {
  using T = Element<V>;
  constexpr auto kTerms = mills_ratio_terms<T>();
  const V first = select(shortfall, -near, near) + T(5);
  const V second = near + s + T(5);
  const V product = T(1) / (first * second);
  const V u_near = second * product;
  const V u_far = first * product;
  const V w_near = (u_near * T(8)) - T(1);
  const V w_far = (u_far * T(8)) - T(1);
  V at_far = kTerms[kTerms.size() - 1];
  V slope{};
  TENSORAD_UNROLL
  for (int k = static_cast<int>(kTerms.size()) - 2; k >= 0; --k) {
    slope = (slope * w_near) + at_far;
    at_far = (at_far * w_far) + kTerms[k];
  }
  const V gap = select(shortfall, near + near + s, s);
  const V difference = gap * product * (at_far + (u_near * slope * T(8)));
  return difference + keep(shortfall, u_far * at_far * T(2));
}

// moneyness / s, held constant where the densities vanish, and at s = 0.
template <class N>
TENSORAD_INLINE N standardised(const N& moneyness, const N& s) {
  using V = Primal<N>;
  using T = Element<N>;
  constexpr T kBeyond = 1e4;
  const V x = primal(moneyness);
  const V limit = select(x > T(0), V(kBeyond), keep(x < T(0), V(-kBeyond)));
  return select(abs(x) < primal(s) * kBeyond, moneyness / s, N(limit));
}

// The share of the smaller leg that is time value.
template <class V>
TENSORAD_INLINE V time_value_share(V moneyness, V s) {
  using T = Element<V>;
  const V near = abs(standardised(moneyness, s)) - (s * T(0.5));
  const auto shortfall = near < T(-1);
  const V share = normal_density(near) * mills_spread(near, s, shortfall);
  return select(shortfall, T(1) - share, share);
}

// By the terms and the volatility. At zero maturity the root of time is held fixed: only at the
// money does that drop a slope, which is infinite.
template <class S>
TENSORAD_INLINE ByInput<S, vanilla::kVol + 1> black_gradient(const Legs<S>& legs,
                                                             const Lanes<S>& vol) {
  using N = Lanes<S>;
  using T = Element<S>;
  const Conditions<S> running = primal(legs.maturity) > T(0);
  const N root_time = keep(running, sqrt(legs.maturity));
  const N s = vol * root_time;
  const N centre = standardised(legs.moneyness, s);
  const N d1 = centre + (s * T(0.5));
  const N d2 = centre - (s * T(0.5));
  const Conditions<S> asset_is_smaller = primal(legs.moneyness) < T(0);
  const N by_s = select(asset_is_smaller, legs.asset, legs.cash) *
                 normal_density(select(asset_is_smaller, d1, d2));
  const Values<S> sign = legs.sign();
  auto gradient = legs.template chain<vanilla::kVol + 1>(
      normal_cdf(d1 * sign) * sign, normal_cdf(d2 * sign) * -sign,
      keep(running, by_s * vol * T(0.5) / root_time));
  gradient[vanilla::kVol] = by_s * root_time;
  return gradient;
}

}  // namespace tensorad::TENSORAD_TARGET
