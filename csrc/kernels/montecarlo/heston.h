// The model role: Heston, by Andersen's quadratic-exponential scheme with the martingale
// correction.
//
// The next variance w has the exact mean m and variance xi^2 s. The log spot moves by
//   A w - log E[exp(A w)] - q / 2 + sqrt(q) z,   q = (1 - rho^2) (v + w) dt / 2,
// with A = rho (1 + kappa dt / 2) / xi - rho^2 dt / 4. Its first two terms are the `lean`. They are
// written in xi A and s, so that nothing cancels as xi goes to 0. If the expectation does not
// exist, as with a long step and rho near 1, they are NaN.
#pragma once

#include "core/normal.h"
#include "kernels/montecarlo/state.h"

namespace tensorad::TENSORAD_TARGET {

// What a step of the variance is a function of, or the cotangents of those.
template <class N>
struct VarianceLaw {
  N mean, scaled_variance, xi, tilt;  // m, s, xi and xi A
};

// With h = psi / 2 = xi^2 s / (2 m^2) and r = sqrt(1 - h): w = (p + k z)^2, where p^2 = m r and
// k = xi sqrt(a), a = s / (2 m (1 + r)). With g = A k and D = 1 - 2 g k,
//   lean = g z (2 p + k z) - 2 g^2 p^2 / D + log(D) / 2.
template <class N, class V>
struct QuadraticStep {
  using T = Element<N>;
  N r, per_sum, a, root_a, p, k, g, y, per_d, next, lean;

  TENSORAD_INLINE QuadraticStep(const VarianceLaw<N>& law, const N& per_mean, const N& h,
                                const V& z)
      : r(quick_sqrt(-h + T(1))),
        per_sum(quick_inverse(r + T(1))),
        a(law.scaled_variance * per_mean * per_sum * T(0.5)),
        root_a(quick_sqrt(a)),
        p(quick_sqrt(law.mean * r)),
        k(law.xi * root_a),
        g(law.tilt * root_a),
        y(p + (k * z)),
        next(y * y) {
    const N d = (g * k * T(-2)) + T(1);
    const N gp = g * p;
    per_d = quick_inverse(d);
    lean = (g * z * (p + y)) + (gp * gp * per_d * T(-2)) + (quick_log(d) * T(0.5));
  }

  // Returns the cotangent of h.
  TENSORAD_INLINE N pull_back(const VarianceLaw<N>& law, const N& per_mean, const V& z,
                              const N& by_next, const N& by_lean, VarianceLaw<N>& by_law) const {
    const N by_y = y * by_next * T(2);
    const N ratio = g * p * per_d * T(2);
    const N by_d = by_lean * ((ratio * ratio) + per_d) * T(0.5);
    const N by_p = by_y + (by_lean * g * (-ratio + z) * T(2));
    const N by_g = (by_lean * (((p + y) * z) + (ratio * p * T(-2)))) + (k * by_d * T(-2));
    const N by_k = ((by_y + (by_lean * g * z)) * z) + (g * by_d * T(-2));
    const N by_a = ((by_g * law.tilt) + (by_k * law.xi)) * root_slope(root_a);
    const N by_square = by_p * root_slope(p);
    by_law = {(by_square * r) - (by_a * a * per_mean), by_a * per_mean * per_sum * T(0.5),
              by_k * root_a, by_g * root_a};
    return ((by_a * a * per_sum) - (by_square * law.mean)) * root_slope(r);
  }
};

// With probability c = 2 / (psi + 1), w is exponential with mean e = m / c; otherwise it is 0.
//   lean = A w - log(1 + A m / (1 - A e)).
template <class N, class V>
struct ExponentialStep {
  using T = Element<N>;
  N per_chance, e, depth, per_xi, tilt, gain, moment, next, lean;

  TENSORAD_INLINE ExponentialStep(const VarianceLaw<N>& law, const N& h, const V& z)
      : per_chance(h + T(0.5)),
        e(law.mean * per_chance),
        depth(positive_part(-quick_log(per_chance * normal_cdf(-z)))),
        per_xi(quick_inverse(law.xi)),
        tilt(law.tilt * per_xi),
        next(e * depth) {
    const N room = -(tilt * e) + T(1);
    gain = quick_inverse(room) * one_or_nan<T>(primal(room) > V());
    moment = (tilt * law.mean * gain) + T(1);
    lean = (tilt * next) - quick_log(moment);
  }

  TENSORAD_INLINE N pull_back(const VarianceLaw<N>& law, const N& by_next, const N& by_lean,
                              VarianceLaw<N>& by_law) const {
    const N by_w = by_next + (by_lean * tilt);
    const N by_moment = -by_lean * quick_inverse(moment);
    const N through_gain = by_moment * law.mean * gain * gain;
    const N by_tilt = ((by_lean * next) + through_gain) * per_xi;
    const N by_e = (by_w * depth) + (through_gain * tilt * tilt);
    by_law = {(by_moment * tilt * gain) + (by_e * per_chance), N(), -by_tilt * tilt, by_tilt};
    return (by_e - keep(primal(depth) > V(), by_w)) * law.mean;
  }
};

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
    return smaller(contract.value(mc::kV0), contract.value(mc::kTheta)) *
           contract.value(mc::kMaturity);
  }

  template <class C>
  TENSORAD_INLINE static void prepare(const C& /*contract*/) {}

  // At rho = +-1 the spot has no noise of its own, and from v0 = 0 some paths have none. Without
  // any variance, no path can show the effect of gaining some.
  template <class C>
  TENSORAD_INLINE static bool has_derivative(const C& contract, int input, bool needs_noise) {
    if (abs(contract.value(mc::kRho)) == 1 && (needs_noise || input == mc::kRho)) return false;
    if (needs_noise && contract.value(mc::kV0) == 0) return false;
    const bool still =
        contract.value(mc::kV0) + (contract.value(mc::kKappa) * contract.value(mc::kTheta)) == 0;
    return !still || input < mc::kV0 || input > mc::kTheta;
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

    TENSORAD_INLINE static Move<N> move(const Row& row, Note /*note*/, PathState<N>& state,
                                        const StepDraws<V>& draws) {
      const Start start(row, state.variance);
      N next{};
      N lean{};
      start.branch(draws.variance, [&](Conditions<S> taken, const auto& step) {
        next = select(taken, step.next, next);
        lean = select(taken, step.lean, lean);
      });
      const Move<N> result = move_of(row, state.variance + next, lean);
      state.variance = next;
      return result;
    }

    template <class Payoff, class Through>
    TENSORAD_INLINE static void pull_back(const Row& row, Note note, const PathState<N>& before,
                                          const StepDraws<V>& draws, Through through_payoff,
                                          PathState<N>& cotangent, N* by) {
      const auto of = [&](int i) { return splat(row.coefficient[i]); };
      const N& v = before.variance;
      PathState<N> after = before;
      // A short payoff's cotangents do not depend on the move.
      const Move<N> own = Payoff::kIsShort ? Move<N>() : move(row, note, after, draws);
      const Move<N> by_move = through_payoff(own);
      N by_q = by_move.variance + (by_move.mean * T(-0.5));
      if constexpr (!Payoff::kIsShort) by_q += by_move.deviation * root_slope(own.deviation);
      N by_sum = by_q * of(kOrthogonal);
      if constexpr (Payoff::kHasState) by_sum += by_move.spread * of(kHalfStep);

      const Start start(row, v);
      const N by_next = cotangent.variance + by_sum;
      VarianceLaw<N> by_law{};
      N by_h{};
      N next{};
      start.branch(draws.variance, [&]<class Step>(Conditions<S> taken, const Step& step) {
        VarianceLaw<N> part;
        if constexpr (std::same_as<Step, QuadraticStep<N, V>>) {
          by_h = select(taken,
                        step.pull_back(start.law, start.per_mean, draws.variance, by_next,
                                       by_move.mean, part),
                        by_h);
        } else {
          by_h = select(taken, step.pull_back(start.law, by_next, by_move.mean, part), by_h);
        }
        by_law = {select(taken, part.mean, by_law.mean),
                  select(taken, part.scaled_variance, by_law.scaled_variance),
                  select(taken, part.xi, by_law.xi), select(taken, part.tilt, by_law.tilt)};
        next = select(taken, step.next, next);
      });
      const N ratio = start.law.xi * start.per_mean;
      const N by_mean = by_law.mean + (by_h * start.h * start.per_mean * T(-2));
      const N by_s = by_law.scaled_variance + (by_h * ratio * ratio * T(0.5));
      by[kDecay] -= by_mean * v;
      by[kPull] += by_mean;
      by[kFloor] += by_s;
      by[kSlope] += by_s * v;
      by[kXi] += by_law.xi + (by_h * ratio * start.per_mean * start.law.scaled_variance);
      by[kTilt] += by_law.tilt;
      by[kOrthogonal] += by_q * (v + next);
      if constexpr (Payoff::kHasState) by[kHalfStep] += by_move.spread * (v + next);
      cotangent.variance = by_sum + by_mean - (by_mean * of(kDecay)) + (by_s * of(kSlope));
    }

   private:
    struct Start {
      VarianceLaw<N> law;
      N per_mean, h;

      TENSORAD_INLINE Start(const Row& row, const N& v) {
        const auto of = [&](int i) { return splat(row.coefficient[i]); };
        const N mean = v + (of(kPull) - (of(kDecay) * v));
        constexpr T kLeast = T(1e-15);  // its inverse square still fits float32
        law = {select(primal(mean) < V(kLeast), N(kLeast), mean), of(kFloor) + (of(kSlope) * v),
               of(kXi), of(kTilt)};
        per_mean = quick_inverse(law.mean);
        const N ratio = law.xi * per_mean;
        h = ratio * ratio * law.scaled_variance * T(0.5);
      }

      // Calls visit(lanes that take it, step) for each form of the step that some lane takes.
      template <class Visit>
      TENSORAD_INLINE void branch(const V& z, Visit visit) const {
        const Conditions<S> wide = primal(h) > V(T(0.75));
        if (any(!wide)) visit(!wide, QuadraticStep<N, V>(law, per_mean, h, z));
        if (any(wide)) visit(wide, ExponentialStep<N, V>(law, h, z));
      }
    };

    TENSORAD_INLINE static Move<N> move_of(const Row& row, const N& sum, const N& lean) {
      const N q = sum * splat(row.coefficient[kOrthogonal]);
      return {lean + (q * T(-0.5)), quick_sqrt(q), q, sum * splat(row.coefficient[kHalfStep])};
    }

    const Setup<S, Heston>& setup_;
    const Team& team_;
    int64_t contract_;
  };
};

}  // namespace tensorad::TENSORAD_TARGET
