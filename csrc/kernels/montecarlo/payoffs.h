// The payoff roles of a price. Their cotangents come from running payoff_rules.h on dual numbers,
// one step at a time.
#pragma once

#include "kernels/montecarlo/payoff_rules.h"

namespace tensorad::TENSORAD_TARGET {

// A step that hides half of its variance draws the other half.
inline constexpr double kRootHalf = std::numbers::sqrt2 / 2;

// The weighted cash(state, strike, rebate), and its cotangents.
template <class S, class Cash>
TENSORAD_INLINE Values<S> settle_with_cotangents(Cash cash, const PathState<Lanes<S>>& state,
                                                 const ContractTerms<S>& terms,
                                                 const Values<S>& weight,
                                                 PathState<Lanes<S>>& by_state,
                                                 TermGradients<Lanes<S>>& by_term) {
  using X = Dual<Lanes<S>, 7>;
  const PathState<X> seeded{X::variable(state.log_spot, 0), X::variable(state.interest, 1),
                            X::variable(state.hidden, 2),   X(),
                            X::variable(state.first, 3),    X::variable(state.second, 4)};
  const X paid = keep(weight != Values<S>(), cash(seeded, X::variable(splat(terms.strike), 5),
                                                  X::variable(splat(terms.rebate), 6)) *
                                                 weight);
  by_state = {paid.tangent[0], paid.tangent[1], paid.tangent[2], {},
              paid.tangent[3], paid.tangent[4]};
  by_term.strike = paid.tangent[5];
  by_term.rebate = paid.tangent[6];
  return primal(paid);
}

// European and digital. Given the variance's path, all of the spot's own noise is Gaussian and
// stays hidden. Other models hide half of the last step's.
template <class S, class Model>
struct FinalPayoff {
  using N = Lanes<S>;
  using V = Values<S>;
  using T = Element<S>;
  static constexpr bool kAverages = true;
  static constexpr bool kHasStrike = true;
  static constexpr bool kIsShort = true;  // its steps are a few instructions, linear in the move
  static constexpr bool kHasState = false;
  static constexpr bool kReadsSpot = false;
  static constexpr bool kDrawsSpot = !Model::kHasVariance;

  PayoffRules<T> rules;

  explicit FinalPayoff(const Call& call) : rules(call, Model::kLastInput + 1) {}
  TENSORAD_INLINE static int legs() { return 1; }

  struct Path {
    const PayoffRules<T>& rules;
    const ContractTerms<S>& terms;

    TENSORAD_INLINE Path(const PayoffRules<T>& rules, const ContractTerms<S>& terms)
        : rules(rules), terms(terms) {}
    TENSORAD_INLINE Path(const FinalPayoff& payoff, const Place<S, Model>& place)
        : Path(payoff.rules, place.terms()) {}

    TENSORAD_INLINE static bool draws_exponentials() { return false; }
    TENSORAD_INLINE static V cotangents_seen() { return V(); }
    TENSORAD_INLINE static void start(PathState<N>& /*state*/) {}
    TENSORAD_INLINE static void pull_back_start(PathState<N>& /*cotangent*/) {}

    template <class Row>
    TENSORAD_INLINE void advance(Step step, const Row& row, const Move<N>& move,
                                 const StepDraws<V>& draws, PathState<N>& state) const {
      N rise = move.mean + splat(row.coefficient[kStepDrift]);
      state.interest += splat(row.coefficient[kStepInterest]);
      if constexpr (kDrawsSpot) {
        rise += move.deviation * (draws.spot * (step.is_last ? T(kRootHalf) : T(1)));
        state.hidden = move.variance * T(0.5);
      } else {
        state.hidden += move.variance;
      }
      state.log_spot += rise;
    }

    template <class Row>
    TENSORAD_INLINE Move<N> pull_back(Step step, const Row& /*row*/, const Move<N>& /*move*/,
                                      const StepDraws<V>& draws, const PathState<N>& /*before*/,
                                      PathState<N>& by, TermGradients<N>& /*by_term*/,
                                      N& by_interest) const {
      by_interest += by.interest;
      if constexpr (!kDrawsSpot) return {by.log_spot, N(), by.hidden, N()};
      return {by.log_spot, by.log_spot * (draws.spot * (step.is_last ? T(kRootHalf) : T(1))),
              step.is_last ? by.hidden * T(0.5) : N(), N()};
    }

    [[nodiscard]] TENSORAD_INLINE V settle(const PathState<N>& state, const V& weight) const {
      return keep(weight != V(),
                  primal(rules.final_cash(state, terms.reference, splat(terms.strike))) * weight);
    }

    TENSORAD_INLINE V settle(const PathState<N>& state, const V& weight, PathState<N>& by,
                             TermGradients<N>& by_term) const {
      const auto cash = [&](const auto& at, const auto& strike, const auto& /*rebate*/) {
        return rules.final_cash(at, terms.reference, strike);
      };
      return settle_with_cotangents(cash, state, terms, weight, by, by_term);
    }
  };
};

// All that depend on the path, by switches that are the same for a whole call. An Asian hides half
// of the first step's variance, if that scales the whole path. Only it has second derivatives.
template <class S, class Model>
struct PathPayoff {
  using N = Lanes<S>;
  using V = Values<S>;
  using T = Element<S>;
  static constexpr bool kAverages = true;
  static constexpr bool kHasStrike = true;
  static constexpr bool kIsShort = false;
  static constexpr bool kHasState = true;
  static constexpr bool kReadsSpot = true;
  static constexpr bool kDrawsSpot = true;
  static constexpr bool kOnlyAsian = kDepth<S> > 0;

  PayoffRules<T> rules;
  Source<int32_t> exercise;

  explicit PathPayoff(const Call& call)
      : rules(call, Model::kLastInput + 1),
        exercise(Source<int32_t>::of(call.inputs[Model::kLastInput + 1 + mc::kExercise])) {}
  [[nodiscard]] TENSORAD_INLINE int legs() const { return rules.legs(); }

  class Path {
   public:
    TENSORAD_INLINE Path(const PathPayoff& payoff, const Place<S, Model>& place)
        : rules_(payoff.rules), terms_(place.terms()), leg_(place.leg) {
      if (!rules_.early) return;
      exercise_ = from_lanes<T>([&](int i) {
        const int64_t path = place.sampler.path(i, place.mirror);
        return path < 0 ? 0 : payoff.exercise.row(place.contract)[path];
      });
    }

    [[nodiscard]] TENSORAD_INLINE bool draws_exponentials() const {
      return !kOnlyAsian && rules_.is_lookback() && !rules_.discrete;
    }
    TENSORAD_INLINE static V cotangents_seen() { return V(); }

    TENSORAD_INLINE void start(PathState<N>& state) const {
      if (rules_.is_lookback()) state.first = state.log_spot * rules_.side;
      if (rules_.early) state.first = N(T(kNaN<T>));  // it stays if the date is out of range
      if (rules_.kind != mc::kBarrierOption) return;
      const bool alive = primal(terms_.level) * rules_.side < 0;
      state.first = N(T(alive ? 1 : 0));
      state.second = N(T(alive ? 0 : 1));
    }

    TENSORAD_INLINE void pull_back_start(PathState<N>& by) const {
      if (rules_.is_lookback()) by.log_spot += by.first * rules_.side;
    }

    template <class Row>
    TENSORAD_INLINE void advance(Step step, const Row& row, const Move<N>& move,
                                 const StepDraws<V>& draws, PathState<N>& state) const {
      const StepInputs<N> in = inputs(step, row, move, state.hidden);
      apply(step, in, draws, state);
      state.interest += in.interest;
      if (hides(step)) state.hidden = move.variance * T(0.5);
      if (gathers()) state.hidden = step.point > 0 ? N() : state.hidden + move.variance;
    }

    template <class Row>
    TENSORAD_INLINE Move<N> pull_back(Step step, const Row& row, const Move<N>& move,
                                      const StepDraws<V>& draws, const PathState<N>& before,
                                      PathState<N>& by, TermGradients<N>& by_term,
                                      N& by_interest) const {
      using X = Dual<N, 9>;
      const StepInputs<N> in = inputs(step, row, move, before.hidden);
      PathState<X> state{X::variable(before.log_spot, 0), X::variable(before.interest, 1), X(), X(),
                         X::variable(before.first, 2),    X::variable(before.second, 3)};
      apply(step,
            StepInputs<X>{X::variable(in.shift, 4), X::variable(in.deviation, 5),
                          X::variable(in.spread, 6), X::variable(in.interest, 7),
                          X::variable(in.level, 8)},
            draws, state);
      const X sum =
          (state.log_spot * by.log_spot) + (state.first * by.first) + (state.second * by.second);
      by_interest += by.interest + sum.tangent[7];
      by_term.level += sum.tangent[8];
      by = {sum.tangent[0], by.interest + sum.tangent[1], by.hidden, by.variance, sum.tangent[2],
            sum.tangent[3]};
      if (gathers()) {
        if (step.point > 0) by.hidden = sum.tangent[5] * root_slope(in.deviation);
        return {sum.tangent[4], N(), by.hidden, N()};
      }
      return {sum.tangent[4], sum.tangent[5], hides(step) ? by.hidden * T(0.5) : N(),
              sum.tangent[6]};
    }

    [[nodiscard]] TENSORAD_INLINE V settle(const PathState<N>& state, const V& weight) const {
      return keep(weight != V(),
                  primal(cash(state, splat(terms_.strike), splat(terms_.rebate))) * weight);
    }

    TENSORAD_INLINE V settle(const PathState<N>& state, const V& weight, PathState<N>& by,
                             TermGradients<N>& by_term) const {
      const auto own = [&](const auto& at, const auto& strike, const auto& rebate) {
        return cash(at, strike, rebate);
      };
      return settle_with_cotangents(own, state, terms_, weight, by, by_term);
    }

   private:
    [[nodiscard]] TENSORAD_INLINE bool hides(Step step) const {
      return !Model::kReadsSpot && step.index == 0 && rules_.is_asian();
    }

    // A substep may have no variance to smooth a discrete barrier's jump. Given the variance's
    // path the spot's own noise is Gaussian, so it stays hidden until a date, and is drawn there.
    [[nodiscard]] TENSORAD_INLINE bool gathers() const {
      return Model::kHasVariance && !kOnlyAsian && rules_.kind == mc::kBarrierOption &&
             rules_.discrete;
    }

    template <class Row>
    [[nodiscard]] TENSORAD_INLINE StepInputs<N> inputs(Step step, const Row& row,
                                                       const Move<N>& move, const N& hidden) const {
      N deviation = move.deviation;
      if (gathers()) deviation = step.point > 0 ? quick_sqrt(hidden + move.variance) : N();
      return {move.mean + splat(row.coefficient[kStepDrift]), deviation, move.spread,
              splat(row.coefficient[kStepInterest]), splat(terms_.level)};
    }

    // Moves the log spot and the payoff's two numbers.
    template <class X>
    TENSORAD_INLINE void apply(Step step, const StepInputs<X>& in, const StepDraws<V>& draws,
                               PathState<X>& state) const {
      const int date = step.point - 1;
      X next = state.log_spot + in.shift +
               (in.deviation * (draws.spot * (hides(step) ? T(kRootHalf) : T(1))));
      if (kOnlyAsian || rules_.is_asian()) {
        if (date >= 0) state.first += rules_.kind == mc::kGeometricAsian ? next : quick_exp(next);
      } else if constexpr (!kOnlyAsian) {
        if (rules_.early) {
          const Conditions<S> now = exercise_ == V(static_cast<T>(date)) && date >= 0;
          state.first = select(now, next, state.first);
          state.second = select(now, state.interest + in.interest, state.second);
        } else if (rules_.is_lookback()) {
          if (date >= 0 || !rules_.discrete)
            rules_.look_back(state, next, in.spread, draws.exponential);
        } else if (!rules_.discrete) {
          rules_.watch_continuously(state, next, in);
        } else if (date >= 0 && leg_ + 1 == rules_.legs()) {
          next = rules_.survive_date(state, in, draws.spot);
        }
      }
      state.log_spot = next;
    }

    template <class X>
    [[nodiscard]] TENSORAD_INLINE X cash(const PathState<X>& state, const X& strike,
                                         const X& rebate) const {
      if constexpr (!kOnlyAsian) {
        if (rules_.kind == mc::kBarrierOption)
          return rules_.barrier_cash(state, terms_.reference, strike, rebate, leg_);
        if (!rules_.is_asian()) return rules_.other_cash(state, terms_.reference, strike);
      }
      return rules_.asian_cash(state, terms_.reference, strike);
    }

    const PayoffRules<T>& rules_;
    const ContractTerms<S>& terms_;
    int leg_;
    V exercise_{};
  };
};

}  // namespace tensorad::TENSORAD_TARGET
