// Heston prices by Fourier inversion. With J the integral of E[(S_T / K)^p] / (2 pi i p (p - 1))
// up the contour, a price is cash * J plus the residues at 0 and 1. J does not depend on the
// contour, so derivatives are taken under the integral with the contour held fixed.
#include "kernels/options/heston_contour.h"
#include "kernels/options/pointwise.h"

namespace tensorad::TENSORAD_TARGET {
namespace {

using namespace vanilla;

using V = Lanes<double>;
using Condition = Conditions<double>;

// J, then the integrals behind the gradient.
enum Integral : uint8_t {
  kValue,
  kByMoneyness,
  kByTime,
  kByV0,
  kByKappa,
  kByTheta,
  kByXi,
  kByRho,
  kIntegrals
};

template <class N>
TENSORAD_INLINE std::array<Complex<N>, 1> value_integrand(const HestonMoments<N>& model,
                                                          const Complex<N>& p) {
  const auto [w, b, c, d] = model.coefficients(p);
  const auto [f, g] = solve_riccati(b, c, d);
  return {exp(model.exponent(p, w, f, g)) / w};
}

// f and g carry their derivatives by b and c, and the rest of the chain rule is by hand.
template <class N>
TENSORAD_INLINE std::array<Complex<N>, kIntegrals> gradient_integrands(
    const HestonMoments<N>& model, const Complex<N>& p) {
  using Z = Complex<N>;
  using D = Dual<Z, 2>;
  const auto at = model.coefficients(p);
  const Z inverse_d = Z(1.0) / at.d;
  const D d = D::of(at.d, [&](int i) { return i == 0 ? at.b * inverse_d : inverse_d * -2.0; });
  const auto [f, g] = solve_riccati(D::variable(at.b, 0), D::variable(at.c, 1), d);

  const N time = model.maturity;
  const Z moment = exp(model.exponent(p, at.w, f.value, g.value));
  const Z by_b = moment * model.variance(f.tangent[0], g.tangent[0]) * (time * time);
  const Z by_c = moment * model.variance(f.tangent[1], g.tangent[1]) * (time * time);
  const Z by_drift = moment * g.value * (time * time);
  const Z f_slope = Z(1.0) + (f.value * ((at.c * f.value) - at.b));
  const Z value = moment / at.w;
  return {value,
          value * p,
          moment * model.variance(f_slope, f.value),
          moment * f.value * time,
          by_b + (by_drift * model.theta),
          by_drift * model.kappa,
          (by_c * at.w * (model.xi * time)) - (by_b * p * model.rho),
          -(by_b * p * model.xi)};
}

// The size of a number together with its derivative.
template <class N>
TENSORAD_INLINE V magnitude(const N& x) {
  if constexpr (kDepth<N> == 0) {
    return abs(x);
  } else {
    return abs(x.value) + abs(x.tangent[0]);
  }
}

// The trapezoidal rule, on the upper half of the contour. Halving its step squares its error.
template <class N, size_t kCount>
class Quadrature {
 public:
  // Halves the step until no integral moves by more than kTolerance of its terms' sizes, nor J by
  // that of its `bound`. Lanes that never get there are NaN.
  template <class Integrand>
  TENSORAD_INLINE std::array<N, kCount> run(Integrand integrand, const Contour<V>& contour, V bound,
                                            Condition active) {
    std::array<N, kCount> integrals{};
    Condition failed = false;
    double step = kFirstStep;
    for (int level = 0; level < kLevels && any(active); ++level, step /= 2) {
      failed = failed || sweep(integrand, contour, step, level == 0, active);
      const double weight = step / (2 * kPi);
      Condition settled = level > 0;
      TENSORAD_UNROLL
      for (size_t k = 0; k < kCount; ++k) {
        const N refined = sums_[k] * weight;
        const V change = magnitude(refined - integrals[k]);
        settled = settled && change <= scale(k) * (weight * kTolerance);
        if (k == kValue) {
          settled = settled && abs(primal(refined - integrals[k])) <= bound * kTolerance;
        }
        integrals[k] = select(active, refined, integrals[k]);
      }
      active = active && !settled && !failed;
    }
    TENSORAD_UNROLL
    for (N& integral : integrals) integral = integral * one_or_nan<double>(!active && !failed);
    return integrals;
  }

 private:
  static constexpr double kFirstStep = 0.2;
  static constexpr int kLevels = 6;
  static constexpr double kLongest = 50;
  static constexpr double kTolerance = 1e-9;
  static constexpr double kNegligible = 1e-16;

  // J is in it because a derivative may be nothing but rounding error.
  [[nodiscard]] TENSORAD_INLINE V scale(size_t k) const {
    return gross_[k] + gross_[kValue] + 1e-290;
  }

  // Adds the nodes that are new at this step, and returns the lanes whose terms did not die out.
  template <class Integrand>
  TENSORAD_INLINE Condition sweep(Integrand integrand, const Contour<V>& contour, double step,
                                  bool is_first, Condition active) {
    Condition overflowed = false;
    for (int i = is_first ? 0 : 1; i * step < kLongest && any(active); i += is_first ? 1 : 2) {
      const auto node = contour.at(i * step);
      const Complex<V> slope = node.slope * (i == 0 ? 0.5 : 1.0);
      const auto terms = integrand(Complex<N>(node.p.re, node.p.im));
      Condition negligible = true;
      TENSORAD_UNROLL
      for (size_t k = 0; k < kCount; ++k) {
        const V size = (magnitude(terms[k].re) + magnitude(terms[k].im)) * rough_abs(slope);
        sums_[k] += keep(active, (terms[k].re * slope.im) + (terms[k].im * slope.re));
        gross_[k] += keep(active, size);
        negligible = negligible && size <= scale(k) * kNegligible;
        overflowed = overflowed || !is_finite(gross_[k]);
      }
      active = active && !negligible && !overflowed;
    }
    return active || overflowed;
  }

  std::array<N, kCount> sums_{};
  std::array<V, kCount> gross_{};
};

template <class N, size_t kCount>
TENSORAD_INLINE HestonMoments<N> moments_of(const N& moneyness, const std::array<N, kCount>& x) {
  return {moneyness, x[kMaturity], x[kV0], x[kKappa], x[kTheta], x[kXi], x[kRho]};
}

struct Heston {
  static constexpr int kInputs = kRho + 1;
  static constexpr int64_t kCost = 4000;
  static constexpr bool kSolves = false;
  static constexpr bool kWidens = true;

  template <class S>
  TENSORAD_INLINE static Condition is_valid(const Legs<S>& legs,
                                            const ByInput<S, kInputs>& inputs) {
    Condition valid = legs.valid && abs(primal(inputs[kRho])) <= 1.0;
    TENSORAD_UNROLL
    for (int k = kV0; k <= kXi; ++k) valid = valid && is_non_negative(inputs[k]);
    return valid;
  }

  // Otherwise the option is worth its intrinsic value, whatever the model.
  template <class S>
  TENSORAD_INLINE static Condition is_open(const Legs<S>& legs) {
    return primal(legs.maturity) > 0.0 && is_finite(primal(legs.moneyness));
  }

  template <class S>
  TENSORAD_OUTLINE static V value(const ByInput<S, kInputs>& inputs, Condition is_put) {
    const Legs<S> legs(inputs, is_put);
    const HestonMoments<V> model = moments_of(legs.moneyness, inputs);
    const Condition valid = is_valid(legs, inputs);
    const Condition active = valid && is_open(legs) && model.v0 + (model.kappa * model.theta) > 0.0;
    const Contour<V> contour = choose_contour(model, active);
    const auto [integral] =
        Quadrature<V, 1>().run([&](const Complex<V>& p) { return value_integrand(model, p); },
                               contour, legs.smaller_leg() / legs.cash, active);
    const V residue = keep(contour.crossing == 0.5, legs.smaller_leg());
    const V time_value = (legs.cash * integral) + residue;
    return (legs.intrinsic() + keep(active && !(time_value < 0.0), time_value)) *
           one_or_nan<S>(valid);
  }

  template <class S>
  TENSORAD_OUTLINE static ByInput<S, kInputs> gradient(const ByInput<S, kInputs>& inputs,
                                                       Condition is_put) {
    using N = Lanes<S>;
    const Legs<S> legs(inputs, is_put);
    const HestonMoments<N> model = moments_of(legs.moneyness, inputs);
    const Condition valid = is_valid(legs, inputs);
    const Condition active = valid && is_open(legs);
    ByInput<double, kInputs> values;
    TENSORAD_UNROLL
    for (int k = 0; k < kInputs; ++k) values[k] = primal(inputs[k]);
    const V moneyness = primal(legs.moneyness);
    const Contour<V> contour = choose_contour(moments_of(moneyness, values), active);
    const auto integrals = Quadrature<N, kIntegrals>().run(
        [&](const Complex<N>& p) { return gradient_integrands(model, p); }, contour,
        primal(legs.smaller_leg() / legs.cash), active);

    // A call gains the asset if the contour is left of 1, and owes the cash if it is left of 0.
    // A put is a call with both legs given back.
    const V put = keep(is_put, V(1.0));
    const V exercised = select(moneyness == 0.0, V(0.5), keep(moneyness > 0.0, V(1.0)));
    const V assets = select(active, keep(contour.crossing < 1.0, V(1.0)), exercised) - put;
    const V debts = select(active, keep(contour.crossing < 0.0, V(1.0)), exercised) - put;
    ByInput<S, kInputs> slopes = legs.template chain<kInputs>(
        keep(active, integrals[kByMoneyness] * legs.cash / legs.asset) + assets,
        integrals[kValue] - integrals[kByMoneyness] - debts, integrals[kByTime] * legs.cash);
    TENSORAD_UNROLL
    for (int k = 0; k < kInputs; ++k) {
      if (k >= kV0) slopes[k] = integrals[k - kV0 + kByV0] * legs.cash;
      slopes[k] *= one_or_nan<S>(valid);
    }
    return slopes;
  }
};

}  // namespace

void heston_fourier(const Call& call) { dispatch_formula<Heston>(call); }

}  // namespace tensorad::TENSORAD_TARGET
