// What passes between the roles of a single-asset path. Each type also serves for its cotangents.
#pragma once

#include "core/quick_math.h"
#include "kernels/montecarlo/setup.h"

namespace tensorad::TENSORAD_TARGET {

// Some of the log spot's Gaussian noise is never drawn. Its variance is `hidden`, and the payoff
// integrates over it exactly, which makes a digital's payoff and a call's slope smooth.
template <class N>
struct PathState {
  N log_spot{}, interest{}, hidden{};
  N variance{};         // the model's, if it has one
  N first{}, second{};  // the payoff's
};

// A step of the log spot, apart from its drift: mean + deviation * draw.
template <class N>
struct Move {
  N mean{}, deviation{};
  N variance{};  // the deviation's square
  N spread{};    // the variance of the whole step, with that of the mean, for a Brownian bridge
};

// The move whose exponential has mean 1, and the cotangent of its deviation.
template <class N>
TENSORAD_INLINE Move<N> lognormal_move(const N& deviation) {
  const N variance = deviation * deviation;
  return {variance * Element<N>(-0.5), deviation, variance, variance};
}

// The log spot's step, with none of its noise hidden.
template <class Row, class N, class V>
TENSORAD_INLINE N whole_rise(const Row& row, const Move<N>& move, const V& draw) {
  return move.mean + splat(row.coefficient[kStepDrift]) + (move.deviation * draw);
}

template <class N>
TENSORAD_INLINE N by_deviation(const N& deviation, const Move<N>& by_move) {
  return by_move.deviation +
         (deviation * (((by_move.variance + by_move.spread) * Element<N>(2)) - by_move.mean));
}

// Which path a payoff role is on.
template <class S, class Model>
struct Place {
  const Setup<S, Model>& setup;
  const Sampler<Element<S>>& sampler;
  const Team& team;
  int64_t contract;
  int mirror, leg;

  [[nodiscard]] TENSORAD_INLINE const ContractTerms<S>& terms() const {
    return setup.terms[contract];
  }
};

// Where a step lies in its path.
struct Step {
  int index;
  int point;  // the dates that have passed if it ends on one, and otherwise 0
  bool is_last;
};

template <class V>
struct StepDraws {
  V spot, variance, exponential;
};

template <class N>
struct TermGradients {
  N strike{}, level{}, rebate{};
};

}  // namespace tensorad::TENSORAD_TARGET
