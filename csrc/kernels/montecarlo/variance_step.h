// The two forms of a step of Heston's variance, and their cotangents. The notation is heston.h's.
#pragma once

#include "core/normal.h"
#include "core/quick_math.h"

namespace tensorad::TENSORAD_TARGET {

// What a step of the variance is a function of, or the cotangents of those.
template <class N>
struct VarianceLaw {
  N mean, scaled_variance, xi, tilt;  // m, s, xi and xi A
};

// The next variance and the lean, or their cotangents.
template <class N>
struct VarianceStep {
  N next, lean;
};

// Where psi = xi^2 s / m^2 is small: w = (p + k z)^2, with p^4 = R^2 = m^2 - xi^2 s / 2, k = xi a
// and a^2 = s / (2 (m + R)). With g = A k and D = 1 - 2 g k,
//   lean = g z (2 p + k z) - 2 g^2 p^2 / D + log(D) / 2.
// Inverse roots serve both ways, since the special function unit bounds the step's speed.
template <class N, class V>
struct QuadraticStep {
  using T = Element<N>;
  N square, per_p, p, q, a, k, g, y, d, per_d;

  TENSORAD_INLINE QuadraticStep(const VarianceLaw<N>& law, const V& z)
      : square((law.mean * law.mean) + (law.xi * law.xi * T(-0.5) * law.scaled_variance)) {
    const N r = quick_sqrt(square);
    const N product = (law.scaled_variance + law.scaled_variance) * (law.mean + r);
    per_p = quick_inverse_sqrt(r);
    p = r * per_p;
    q = keep(primal(product) > V(T(1e-37)), quick_inverse_sqrt(product));
    a = law.scaled_variance * q;
    k = law.xi * a;
    g = law.tilt * a;
    y = p + (k * z);
    d = (g * k * T(-2)) + T(1);
    per_d = quick_inverse(d);
  }

  // Whether psi is above 1.5.
  [[nodiscard]] TENSORAD_INLINE auto is_too_wide(const VarianceLaw<N>& law) const {
    return primal(square) * T(4) < primal(law.mean * law.mean);
  }

  [[nodiscard]] TENSORAD_INLINE VarianceStep<N> result(const V& z) const {
    const N gp = g * p;
    return {y * y, (g * z * (p + y)) + (gp * gp * per_d * T(-2)) + (quick_log(d) * T(0.5))};
  }

  [[nodiscard]] TENSORAD_INLINE VarianceLaw<N> pull_back(const VarianceLaw<N>& law, const V& z,
                                                         const VarianceStep<N>& by) const {
    const N by_y = y * by.next * T(2);
    const N ratio = g * p * per_d * T(2);
    const N by_gk = -by.lean * ((ratio * ratio) + per_d);
    const N lean_g = by.lean * g;
    const N by_p = by_y + (lean_g * (-ratio + z) * T(2));
    const N by_g = (by.lean * (((p + y) * z) + (ratio * p * T(-2)))) + (k * by_gk);
    const N by_k = ((by_y + (lean_g * z)) * z) + (g * by_gk);
    const N through_a = ((by_g * law.tilt) + (by_k * law.xi)) * q;
    const N by_sum = -through_a * a * a;
    const N by_r_over_r = ((by_p * per_p * T(0.5)) + by_sum) * (per_p * per_p);
    const N through_xi = by_r_over_r * law.xi * T(-0.5);
    return {by_sum + (by_r_over_r * law.mean), (through_a + (through_xi * law.xi)) * T(0.5),
            (by_k * a) + (through_xi * law.scaled_variance), by_g * a};
  }
};

// With probability c = 2 / (psi + 1), w is exponential with mean e = m / c; otherwise it is 0.
//   lean = A w - log(1 + A m / (1 - A e)).
// Many contracts never take this step, so it is kept out of the path loop's code.
template <class N, class V>
class ExponentialStep {
 public:
  struct Adjoint {
    N next;
    VarianceLaw<N> by_law;
  };

  TENSORAD_OUTLINE static VarianceStep<N> result(VarianceLaw<N> law, V z) {
    const ExponentialStep step(law, z);
    return {step.next_, (step.tilt_ * step.next_) - quick_log(step.moment_)};
  }

  TENSORAD_OUTLINE static Adjoint pull_back(VarianceLaw<N> law, V z, VarianceStep<N> by) {
    return ExponentialStep(law, z).adjoint(law, by);
  }

 private:
  using T = Element<N>;

  TENSORAD_INLINE ExponentialStep(const VarianceLaw<N>& law, const V& z)
      : per_mean_(quick_inverse(law.mean)),
        ratio_(law.xi * per_mean_),
        per_chance_(((ratio_ * ratio_ * law.scaled_variance) + T(1)) * T(0.5)),
        e_(law.mean * per_chance_),
        depth_(positive_part(-quick_log(per_chance_ * normal_cdf(-z)))),
        per_xi_(quick_inverse(law.xi)),
        tilt_(law.tilt * per_xi_),
        next_(e_ * depth_) {
    const N room = -(tilt_ * e_) + T(1);
    gain_ = quick_inverse(room) * one_or_nan<T>(primal(room) > V());
    moment_ = (tilt_ * law.mean * gain_) + T(1);
  }

  [[nodiscard]] TENSORAD_INLINE Adjoint adjoint(const VarianceLaw<N>& law,
                                                const VarianceStep<N>& by) const {
    const N by_w = by.next + (by.lean * tilt_);
    const N by_moment = -by.lean * quick_inverse(moment_);
    const N through_gain = by_moment * law.mean * gain_ * gain_;
    const N by_tilt = ((by.lean * next_) + through_gain) * per_xi_;
    const N by_e = (by_w * depth_) + (through_gain * tilt_ * tilt_);
    const N through_psi = (by_e - keep(primal(depth_) > V(), by_w)) * law.xi;
    const N by_xi = through_psi * per_mean_ * law.scaled_variance;
    return {next_,
            {(by_moment * tilt_ * gain_) + (by_e * per_chance_) - (by_xi * ratio_),
             through_psi * ratio_ * T(0.5), by_xi - (by_tilt * tilt_), by_tilt}};
  }

  N per_mean_, ratio_, per_chance_, e_, depth_, per_xi_, tilt_, next_, gain_, moment_;
};

}  // namespace tensorad::TENSORAD_TARGET
