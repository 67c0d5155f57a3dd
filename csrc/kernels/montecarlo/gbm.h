// The model role: geometric Brownian motion, stepped exactly.
#pragma once

#include "kernels/montecarlo/state.h"

namespace tensorad::TENSORAD_TARGET {

template <class S>
struct Gbm : AlwaysDifferentiable {
  using N = Lanes<S>;
  using T = Element<S>;
  enum Own : uint8_t { kDeviation = kFirstCoefficient };
  static constexpr int kCoefficients = kDeviation + 1;
  static constexpr int kLastInput = mc::kVol;
  static constexpr int64_t kInputsOfSteps = 1 << mc::kVol;
  static constexpr bool kDependsOnTime = false;
  static constexpr bool kHasAssets = false;
  static constexpr bool kHasVariance = false;
  static constexpr bool kReadsSpot = false;  // if not, a shock to one step scales the whole path
  static constexpr bool kHurries = false;    // a short payoff needs only one step

  explicit Gbm(const Call& /*call*/) {}
  static int factors() { return 1; }
  TENSORAD_HOST_INLINE static TeamNeeds needs(int64_t /*wanted*/) { return {}; }

  template <class X>
  TENSORAD_INLINE static int coefficients(const Contract<X, S>& contract, int step, X* out) {
    out[kDeviation] = contract(mc::kVol) * sqrt(contract.length(step));
    return 0;
  }

  template <class C>
  TENSORAD_INLINE static bool is_sound(const C& contract) {
    return contract.at_least(mc::kVol, 0);
  }

  template <class C>
  TENSORAD_INLINE static double log_variance(const C& contract) {
    return contract.value(mc::kVol) * contract.value(mc::kVol) * contract.value(mc::kMaturity);
  }

  template <class C>
  TENSORAD_INLINE static void prepare(const C& /*contract*/, Share /*share*/) {}

  struct Note {};

  struct Path {
    using Row = StepRow<S, kCoefficients>;

    template <class Setup>
    TENSORAD_INLINE Path(const Setup& /*setup*/, int64_t /*contract*/, const Team& /*team*/,
                         char* /*scratch*/) {}

    TENSORAD_INLINE static void start(PathState<N>& /*state*/) {}
    TENSORAD_INLINE static void start_sweep() {}
    TENSORAD_INLINE static void finish_sweep(const PathState<N>& /*cotangent*/) {}

    TENSORAD_INLINE static Note look(const Row& /*row*/, const PathState<N>& /*state*/) {
      return {};
    }

    template <class Payoff>
    TENSORAD_INLINE static Move<N> move(const Row& row, Note /*note*/,
                                        const PathState<N>& /*state*/,
                                        const StepDraws<Values<S>>& /*draws*/) {
      return lognormal_move(splat(row.coefficient[kDeviation]));
    }

    template <class Payoff, class Through>
    TENSORAD_INLINE static void pull_back(const Row& row, Note /*note*/,
                                          const PathState<N>& /*before*/,
                                          const StepDraws<Values<S>>& /*draws*/,
                                          Through through_payoff, PathState<N>& /*cotangent*/,
                                          N* by_coefficient) {
      const N deviation = splat(row.coefficient[kDeviation]);
      by_coefficient[kDeviation] +=
          by_deviation(deviation, through_payoff(lognormal_move(deviation)));
    }
  };
};

}  // namespace tensorad::TENSORAD_TARGET
