// The path in the complex plane along which E[(S_T / K)^p] / (p (p - 1)) is integrated.
//
// It crosses the real axis at the integrand's saddle point, where nothing oscillates or cancels, so
// prices far from the money keep their relative accuracy. It then bends towards the side on which
// the integrand decays. All singularities are on the real axis, so neither choice moves the
// integral.
#pragma once

#include "kernels/options/heston_moments.h"

namespace tensorad::TENSORAD_TARGET {

// A hyperbola whose arms lean pi / 8 from the vertical: half of what a Gaussian integrand allows.
template <class V>
struct Contour {
  static constexpr double kLean = 0.41421356237309503;  // tan(pi / 8)

  V crossing;
  V width;
  V lean;

  struct Node {
    Complex<V> p;
    Complex<V> slope;  // by t
  };

  [[nodiscard]] TENSORAD_INLINE Node at(double t) const {
    const double growth = exp(t);
    const double sinh = (growth - (1 / growth)) / 2;
    const double cosh = growth - sinh;
    return {{crossing + (width * lean * (cosh - 1)), width * sinh},
            {width * lean * sinh, width * cosh}};
  }
};

// The logarithm of the integrand's size at a real p, or infinity if that moment has exploded.
// Then 1 - cH has changed sign, and its logarithm, -c g, is no longer real.
template <class V>
TENSORAD_OUTLINE V log_size(const HestonMoments<V>& model, V p) {
  const auto [w, b, c, d] = model.coefficients(p);
  const auto [f, g] = solve_riccati(b, c, d);
  const V size = model.exponent(p, w, f, g).re - log(abs(w.re));
  return select(abs((c * g).im) < 1.0 && is_finite(size), size, V(kInfinity<double>));
}

// The saddle's distance from `pole`, by golden sections of its logarithm. The size is convex in p.
template <class V>
TENSORAD_INLINE V saddle_distance(const HestonMoments<V>& model, V pole, V outwards) {
  constexpr double kGolden = 0.6180339887498949;
  constexpr int kSections = 22;
  const auto size_at = [&](V t) { return log_size(model, pole + (outwards * exp(t))); };
  // The search starts close to the pole, where the moment is most likely to be finite.
  V best = -3.0;
  V least = size_at(best);
  V reach = 32.0;  // from the best point to the farther end of the bracket
  for (int i = 0; i < kSections; ++i) {
    const V probe = best + (reach * (1 - kGolden));
    const V size = size_at(probe);
    const auto better = size < least;
    best = select(better, probe, best);
    least = select(better, size, least);
    reach = select(better, reach, -reach) * kGolden;
  }
  return exp(best);
}

template <class V, class Condition>
TENSORAD_OUTLINE Contour<V> choose_contour(const HestonMoments<V>& model, Condition active) {
  constexpr int kMaxHalvings = 30;
  // Beyond the pole at 1 the integral is a call, and below that at 0 a put. Where moments explode
  // too soon to leave room there, the contour passes between the poles.
  const Condition call_side = model.moneyness < 0.0;
  const V pole = keep(call_side, V(1.0));
  const V outwards = select(call_side, V(1.0), V(-1.0));
  const V distance = saddle_distance(model, pole, outwards);
  const V saddle = pole + (outwards * distance);
  const V size = log_size(model, saddle);
  const Condition outside = size + log(distance) < log_size(model, V(0.5)) - 2.0;

  // The width is how far the integrand stays level, which keeps it clear of the explosion.
  V width = select(outside, distance, V(0.5));
  active = active && outside;
  for (int i = 0; i < kMaxHalvings && any(active); ++i) {
    active = active && !(log_size(model, saddle + (outwards * width)) < size + 2.0);
    width = select(active, width * 0.5, width);
  }

  // Far out, the real part of p enters the exponent times moneyness - rho (v0 + kappa theta T) /
  // xi.
  const V drift = model.rho * (model.v0 + (model.kappa * model.theta * model.maturity));
  const V lean = Contour<V>::kLean;
  return {select(outside, saddle, V(0.5)), width,
          select(model.moneyness * model.xi > drift, -lean, lean)};
}

}  // namespace tensorad::TENSORAD_TARGET
