// The model role: Heston, by Andersen's quadratic-exponential scheme with the martingale
// correction.
//
// The next variance w has the exact mean m and variance xi^2 s. The log spot moves by
//   A w - log E[exp(A w)] - q / 2 + sqrt(q) z,   q = (1 - rho^2) (v + w) dt / 2,
// with A = rho (1 + kappa dt / 2) / xi - rho^2 dt / 4. Its first two terms are the `lean`. They are
// written in xi A and s, so that nothing cancels as xi goes to 0. If the expectation does not
// exist, as with a long step and rho near 1, they are NaN.
//
// A barrier needs noise in every step, but v and w may both be 0. So for it, v + w gains
// m0 (1 - w / m) / 3, where m0 is m at v = 0. That has mean zero, matters only near 0, and there
// gives the true integrated variance, kappa theta dt^2 / 6.
#pragma once

#include "kernels/montecarlo/state.h"
#include "kernels/montecarlo/variance_step.h"

namespace tensorad::TENSORAD_TARGET {

template <class S>
struct Heston {
  using N = Lanes<S>;
  using V = Values<S>;
  using T = Element<S>;
  // m = v + kPull - kDecay v, and s = kFloor + kSlope v.
  enum Own : uint8_t {
    kDecay = kFirstCoefficient,
    kPull,
    kFloor,
    kSlope,
    kXi,
    kTilt,
    kOrthogonal,
    kHalfStep
  };
  static constexpr int kCoefficients = kHalfStep + 1;
  static constexpr int kLastInput = mc::kRho;
  static constexpr int64_t kInputsOfSteps =
      1 << mc::kKappa | 1 << mc::kTheta | 1 << mc::kXi | 1 << mc::kRho;
  static constexpr bool kDependsOnTime = false;
  static constexpr bool kHasAssets = false;
  static constexpr bool kHasVariance = true;
  static constexpr bool kReadsSpot = false;
  static constexpr bool kHurries = true;

  explicit Heston(const Call& /*call*/) {}
  static int factors() { return 2; }
  TENSORAD_HOST_INLINE static TeamNeeds needs(int64_t /*wanted*/) { return {}; }

  template <class X>
  TENSORAD_INLINE static int coefficients(const Contract<X, S>& contract, int step, X* out) {
    const X dt = contract.length(step);
    const X rho = contract(mc::kRho);
    const X u = contract(mc::kKappa) * dt;
    X mean_decay(1.0);  // (1 - exp(-u)) / u
    for (int n = 12; n > 1; --n) mean_decay = (mean_decay * u * (-1.0 / n)) + 1.0;
    if (primal(u) > 0.1) mean_decay = (-exp(-u) + 1.0) / u;
    out[kDecay] = mean_decay * u;
    out[kPull] = contract(mc::kTheta) * out[kDecay];
    out[kFloor] = out[kPull] * mean_decay * dt * 0.5;
    out[kSlope] = exp(-u) * mean_decay * dt;
    out[kXi] = contract(mc::kXi);
    out[kTilt] = rho * (((u * 0.5) + 1.0) - (rho * out[kXi] * dt * 0.25));
    out[kHalfStep] = dt * 0.5;
    out[kOrthogonal] = (-(rho * rho) + 1.0) * out[kHalfStep];
    return 0;
  }

  template <class C>
  TENSORAD_INLINE static bool is_sound(const C& contract) {
    bool good = abs(contract.value(mc::kRho)) <= 1;
    for (int input = mc::kV0; input <= mc::kXi; ++input) good = good && contract.at_least(input, 0);
    return good;
  }

  template <class C>
  TENSORAD_INLINE static double log_variance(const C& contract) {
    const double u = larger(contract.value(mc::kKappa) * contract.value(mc::kMaturity), 1e-6);
    const double theta = contract.value(mc::kTheta);
    return (theta + ((contract.value(mc::kV0) - theta) * (1 - exp(-u)) / u)) *
           contract.value(mc::kMaturity);
  }

  template <class C>
  TENSORAD_INLINE static void prepare(const C& /*contract*/, Share /*share*/) {}

  // Whether the variance, once at 0, leaves it too seldom for the draws to show. It does so in a
  // step with a probability near 4 kappa theta / xi^2.
  template <class C>
  TENSORAD_INLINE static bool sticks_at_zero(const C& contract, const Smoothing& smoothing) {
    const double xi = contract.value(mc::kXi);
    const double pull = contract.value(mc::kKappa) * contract.value(mc::kTheta);
    return xi > 0 && 4 * pull <= smaller(0.01, 30 / smoothing.draws) * xi * xi;
  }

  // At rho = +-1 the spot has no noise of its own, and from v0 = 0 some paths have none.
  template <class C>
  TENSORAD_INLINE static bool can_smooth(const C& contract, const Smoothing& smoothing) {
    if (smoothing.at_every_step && sticks_at_zero(contract, smoothing)) return false;
    return !smoothing.by_own_noise ||
           (abs(contract.value(mc::kRho)) < 1 && contract.value(mc::kV0) > 0);
  }

  // A path without any variance cannot show the effect of gaining some.
  template <class C>
  TENSORAD_INLINE static bool has_derivative(const C& contract, int input,
                                             const Smoothing& smoothing) {
    if (input == mc::kRho) return abs(contract.value(mc::kRho)) < 1;
    if (input < mc::kV0 || input > mc::kTheta) return true;
    if (contract.value(mc::kV0) + (contract.value(mc::kKappa) * contract.value(mc::kTheta)) == 0)
      return false;
    const bool moves_pull = input != mc::kV0 && contract.value(mc::kKappa + mc::kTheta - input) > 0;
    return !moves_pull || !sticks_at_zero(contract, smoothing);
  }

  struct Note {};

  class Path {
   public:
    using Row = StepRow<S, kCoefficients>;

    TENSORAD_INLINE Path(const Setup<S, Heston>& setup, int64_t contract, const Team& team,
                         char* /*scratch*/)
        : setup_(setup), team_(team), contract_(contract) {}

    TENSORAD_INLINE void start(PathState<N>& state) const {
      state.variance = splat(setup_.parameters.inputs[mc::kV0].row(contract_)[0]);
    }
    TENSORAD_INLINE static void start_sweep() {}
    TENSORAD_INLINE void finish_sweep(const PathState<N>& cotangent) const {
      setup_.add_entry(team_, mc::kV0, cotangent.variance);
    }

    TENSORAD_INLINE static Note look(const Row& /*row*/, const PathState<N>& /*state*/) {
      return {};
    }

    template <class Payoff>
    TENSORAD_INLINE Move<N> move(const Row& row, Note /*note*/, PathState<N>& state,
                                 const StepDraws<V>& draws) const {
      const VarianceLaw<N> law = law_of(row, state.variance);
      const QuadraticStep<N, V> quadratic(law, draws.variance);
      VarianceStep<N> step = quadratic.result(draws.variance);
      if (const Conditions<S> wide = quadratic.is_too_wide(law); any(wide)) {
        const VarianceStep<N> other = ExponentialStep<N, V>::result(law, draws.variance);
        step = {select(wide, other.next, step.next), select(wide, other.lean, step.lean)};
      }
      N sum = state.variance + step.next;
      if (lifts<Payoff>()) sum += lift_share(row, law) * (law.mean - step.next);
      const N q = sum * splat(row.coefficient[kOrthogonal]);
      state.variance = step.next;
      return {step.lean + (q * T(-0.5)), quick_sqrt(q), q, sum * splat(row.coefficient[kHalfStep])};
    }

    template <class Payoff, class Through>
    TENSORAD_INLINE void pull_back(const Row& row, Note note, const PathState<N>& before,
                                   const StepDraws<V>& draws, Through through_payoff,
                                   PathState<N>& cotangent, N* by) const {
      const auto of = [&](int i) { return splat(row.coefficient[i]); };
      const N& v = before.variance;
      PathState<N> after = before;
      // A short payoff's cotangents do not depend on the move.
      const Move<N> own = Payoff::kIsShort ? Move<N>() : move<Payoff>(row, note, after, draws);
      const Move<N> by_move = through_payoff(own);
      N by_q = by_move.variance + (by_move.mean * T(-0.5));
      if constexpr (!Payoff::kIsShort) by_q += by_move.deviation * root_slope(own.deviation);
      N by_sum = by_q * of(kOrthogonal);
      if constexpr (Payoff::kHasState) by_sum += by_move.spread * of(kHalfStep);

      const VarianceLaw<N> law = law_of(row, v);
      VarianceStep<N> by_step{cotangent.variance + by_sum, by_move.mean};
      if (lifts<Payoff>()) by_step.next -= by_sum * lift_share(row, law);
      const QuadraticStep<N, V> quadratic(law, draws.variance);
      VarianceLaw<N> by_law = quadratic.pull_back(law, draws.variance, by_step);
      N next = quadratic.result(draws.variance).next;
      if (const Conditions<S> wide = quadratic.is_too_wide(law); any(wide)) {
        const auto other = ExponentialStep<N, V>::pull_back(law, draws.variance, by_step);
        by_law = {select(wide, other.by_law.mean, by_law.mean),
                  select(wide, other.by_law.scaled_variance, by_law.scaled_variance),
                  select(wide, other.by_law.xi, by_law.xi),
                  select(wide, other.by_law.tilt, by_law.tilt)};
        next = select(wide, other.next, next);
      }
      N sum = v + next;
      if (lifts<Payoff>()) {
        const N ratio = next * quick_inverse(law.mean);
        sum += lift_share(row, law) * (law.mean - next);
        by_law.mean += by_sum * lift_share(row, law) * ratio;
        by[kPull] += by_sum * (-ratio + T(1)) * T(1.0 / 3);
      }
      by[kDecay] -= by_law.mean * v;
      by[kPull] += by_law.mean;
      by[kFloor] += by_law.scaled_variance;
      by[kSlope] += by_law.scaled_variance * v;
      by[kXi] += by_law.xi;
      by[kTilt] += by_law.tilt;
      by[kOrthogonal] += by_q * sum;
      if constexpr (Payoff::kHasState) by[kHalfStep] += by_move.spread * sum;
      cotangent.variance =
          by_sum + by_law.mean - (by_law.mean * of(kDecay)) + (by_law.scaled_variance * of(kSlope));
    }

   private:
    template <class Payoff>
    [[nodiscard]] TENSORAD_INLINE bool lifts() const {
      return Payoff::kHasState && kDepth<S> == 0 && setup_.smoothing.at_every_step;
    }

    TENSORAD_INLINE static N lift_share(const Row& row, const VarianceLaw<N>& law) {
      return splat(row.coefficient[kPull]) * quick_inverse(law.mean) * T(1.0 / 3);
    }

    TENSORAD_INLINE static VarianceLaw<N> law_of(const Row& row, const N& v) {
      const auto of = [&](int i) { return splat(row.coefficient[i]); };
      const N mean = v + (of(kPull) - (of(kDecay) * v));
      constexpr T kLeast = T(1e-15);  // its inverse square still fits float32
      return {select(primal(mean) < V(kLeast), N(kLeast), mean), of(kFloor) + (of(kSlope) * v),
              of(kXi), of(kTilt)};
    }

    const Setup<S, Heston>& setup_;
    const Team& team_;
    int64_t contract_;
  };
};

}  // namespace tensorad::TENSORAD_TARGET
