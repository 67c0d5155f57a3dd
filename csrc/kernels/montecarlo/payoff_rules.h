// The built-in single-asset payoffs as formulas on any number type. payoffs.h differentiates them.
//
// A payoff keeps two numbers of a path:
//              first                            second
//   Asian      the sum of the fixings
//   barrier    the probability of no hit yet    the value of 1 paid at the hit
//   lookback   the highest side * log spot
//   Bermudan   the log spot at exercise         the interest up to then
#pragma once

#include "core/normal.h"
#include "kernels/montecarlo/state.h"

namespace tensorad::TENSORAD_TARGET {

// What a step of a payoff reads, apart from the state.
template <class X>
struct StepInputs {
  X shift, deviation;  // the log spot moves by shift + deviation * draw
  X spread, interest, level;
};

template <class T>
struct PayoffRules {
  mc::Payoff kind;
  T sign;  // 1 for a call and -1 for a put
  T side;  // 1 for a barrier below the spot or a lookback on the maximum, and otherwise -1
  bool knocks_in, discrete, has_rebate, early;
  int dates;

  PayoffRules(const Call& call, int first_of_payoff)
      : kind(static_cast<mc::Payoff>(call.options[mc::kPayoff])),
        sign(call.options[mc::kIsCall] != 0 ? 1 : -1),
        side((call.options[mc::kStyle] & mc::kUp) != 0 ? -1 : 1),
        knocks_in((call.options[mc::kStyle] & mc::kKnockIn) != 0),
        discrete((call.options[mc::kStyle] & mc::kDiscrete) != 0),
        has_rebate(call.inputs[first_of_payoff + mc::kRebate].present),
        early(call.inputs[first_of_payoff + mc::kExercise].present),
        dates(static_cast<int>(call.options[mc::kDates])) {
    if (kind == mc::kFixedLookback) side = sign;
    if (kind == mc::kFloatingLookback) side = -sign;
  }

  [[nodiscard]] TENSORAD_HOST_INLINE bool is_asian() const {
    return kind == mc::kArithmeticAsian || kind == mc::kGeometricAsian;
  }
  [[nodiscard]] TENSORAD_INLINE bool is_lookback() const { return kind >= mc::kFixedLookback; }

  // A discrete knock-in is the option, less a knock-out on a second leg over the same draws.
  [[nodiscard]] TENSORAD_INLINE int legs() const {
    return kind == mc::kBarrierOption && discrete && knocks_in ? 2 : 1;
  }

  // The mean payoff on `level` times a lognormal factor whose logarithm has variance `hidden`.
  template <class X>
  [[nodiscard]] TENSORAD_INLINE X mean_payoff(const X& level, const X& hidden,
                                              const X& strike) const {
    using V = Primal<X>;
    const X forward = level * exp(hidden * T(0.5));
    X hard = positive_part((forward - strike) * sign);
    // Times zero, a NaN stays.
    if (kind == mc::kDigital)
      hard = X(keep(primal(hard) > V(), V(T(1))) + (primal(hard) - primal(hard)));
    const auto smooth = primal(hidden) > V(T(1e-14)) && primal(strike) > V() && primal(level) > V();
    if (!any(smooth)) return hard;
    const X deviation = sqrt(hidden);
    const X distance = log(level / strike) / deviation;
    X soft = normal_cdf(distance * sign);
    if (kind != mc::kDigital)
      soft = ((forward * normal_cdf((distance + deviation) * sign)) - (strike * soft)) * sign;
    return select(smooth, soft, hard);
  }

  // The discounted cash of a payoff on the last spot.
  template <class X>
  [[nodiscard]] TENSORAD_INLINE X final_cash(const PathState<X>& state, T reference,
                                             const X& strike) const {
    return exp(-state.interest) *
           mean_payoff(exp(state.log_spot) * reference, state.hidden, strike);
  }

  template <class X>
  [[nodiscard]] TENSORAD_INLINE X asian_cash(const PathState<X>& state, T reference,
                                             const X& strike) const {
    const X mean = state.first * (1 / static_cast<T>(dates));
    const X level = (kind == mc::kGeometricAsian ? exp(mean) : mean) * reference;
    return exp(-state.interest) * mean_payoff(level, state.hidden, strike);
  }

  template <class X>
  [[nodiscard]] TENSORAD_INLINE X barrier_cash(const PathState<X>& state, T reference,
                                               const X& strike, const X& rebate, int leg) const {
    const X discount = exp(-state.interest);
    const X option = discount * positive_part(((exp(state.log_spot) * reference) - strike) * sign);
    if (!knocks_in) return (state.first * option) + (state.second * rebate);
    const X missed = state.first * ((discount * rebate) - option);
    if (!discrete) return option + missed;
    return leg == 0 ? option : missed;
  }

  template <class X>
  [[nodiscard]] TENSORAD_INLINE X other_cash(const PathState<X>& state, T reference,
                                             const X& strike) const {
    if (early) {
      const X gain = positive_part(((exp(state.first) * reference) - strike) * sign);
      using V = Primal<X>;
      const X digital(keep(primal(gain) > V(), V(T(1))) + (primal(gain) - primal(gain)));
      return exp(-state.second) * (kind == mc::kDigital ? digital : gain);
    }
    const X extreme = exp(state.first * side) * reference;
    const X gain =
        kind == mc::kFixedLookback ? extreme - strike : (exp(state.log_spot) * reference) - extreme;
    return exp(-state.interest) * positive_part(gain * sign);
  }

  // A Brownian bridge between distances d0 and d1 from the barrier hits it with probability
  // exp(-2 d0 d1 / spread). It does so, on average, after the share d0 R((d0 + |d1|) / s) / s of
  // the step, where s^2 is the spread and R is Mills' ratio, here to within 6%.
  template <class X>
  TENSORAD_INLINE void watch_continuously(PathState<X>& state, const X& next,
                                          const StepInputs<X>& in) const {
    using V = Primal<X>;
    const X before = positive_part((state.log_spot - in.level) * side);
    const X after = (next - in.level) * side;
    const X exponent = before * after * quick_inverse(in.spread) * T(-2);
    const auto may_hit = primal(exponent) > V(T(-50));
    const X miss = keep(primal(after) > V(), -keep(may_hit, quick_exp(exponent)) + T(1));
    const X survival = state.first * miss;
    if (has_rebate && !knocks_in) {
      const X span = before + select(primal(after) > V(), after, -after);
      const X share = before *
                      quick_inverse(span + quick_sqrt((span * span) + (in.spread * T(8 / kPi)))) *
                      T(2);
      const X timely = keep(primal(before) > V(), share) * in.interest;
      state.second += (state.first - survival) * quick_exp(-(state.interest + timely));
    }
    state.first = survival;
  }

  // One-step survival (Glasserman and Staum): the step is drawn from those that miss the barrier,
  // and the path is weighted by their probability. Both are smooth. Returns the next log spot.
  template <class X, class V>
  TENSORAD_INLINE X survive_date(PathState<X>& state, const StepInputs<X>& in,
                                 const V& draw) const {
    const X centre = state.log_spot + in.shift;
    const X room = (centre - in.level) * side;
    const X distance = room * quick_inverse(in.deviation);
    const auto in_doubt = abs(primal(distance)) < V(T(8));
    X miss(keep(primal(room) > V(), V(T(1))));
    X shock(draw);
    if (any(in_doubt)) {
      const X chance = normal_cdf(distance);
      const X above = chance * normal_cdf(draw * -side);
      const X below = normal_cdf(-distance) + (chance * normal_cdf(draw * side));
      const auto is_high = primal(above) < V(T(0.5));
      const X tail = lower_normal_quantile(select(is_high, above, below));
      miss = select(in_doubt, chance, miss);
      shock = select(in_doubt, select(is_high, -tail, tail) * side, shock);
    }
    const X survival = state.first * miss;
    state.second += (state.first - survival) * quick_exp(-(state.interest + in.interest));
    state.first = survival;
    return centre + (in.deviation * shock);
  }

  // The extreme of a bridge is drawn exactly, from an exponential with mean 2.
  template <class X, class V>
  TENSORAD_INLINE void look_back(PathState<X>& state, const X& next, const X& spread,
                                 const V& exponential) const {
    X peak = next * side;
    if (!discrete) {
      const X rise = next - state.log_spot;
      peak = (peak + (state.log_spot * side) + quick_sqrt((rise * rise) + (spread * exponential))) *
             T(0.5);
    }
    state.first = select(primal(peak) <= primal(state.first), state.first, peak);
  }
};

}  // namespace tensorad::TENSORAD_TARGET
