// The payoff role of `simulate`: it writes each path at each date, or reads their cotangents.
#pragma once

#include "kernels/montecarlo/state.h"

namespace tensorad::TENSORAD_TARGET {

// One output of a simulation, as [points, paths], for the lanes of one step of a kernel.
template <class S>
struct PathArray {
  using T = Element<S>;
  Sink<T> result;
  Source<T> cotangent;
  int64_t paths;

  PathArray(const Call& call, int position)
      : result(call.mode == Mode::kBackward ? Sink<T>() : result_sink<S>(call, position)),
        cotangent(Source<T>::of(call.cotangents[position])),
        paths(call.options[mc::kPaths]) {}

  struct Own {
    const PathArray& all;
    int64_t contract;
    int64_t first;  // the first lane's path
    int count;

    TENSORAD_INLINE void write(int64_t point, const Lanes<S>& x) const {
      if (all.result && count > 0)
        all.result.row(contract).store((point * all.paths) + first, count, x);
    }

    [[nodiscard]] TENSORAD_INLINE Values<S> read(int64_t point) const {
      if (count == 0) return {};
      const Values<S> g = all.cotangent.row(contract).load((point * all.paths) + first, count);
      return keep(first_lanes<S>(count), g);
    }
  };

  template <class Model>
  [[nodiscard]] TENSORAD_INLINE Own own(const Place<S, Model>& place) const {
    int count = 0;
    while (count < kWidth<S> && place.sampler.path(count, place.mirror) >= 0) ++count;
    return {*this, place.contract, place.sampler.path(0, place.mirror), count};
  }
};

template <class S, class Model>
struct Recorder {
  using N = Lanes<S>;
  using V = Values<S>;
  using T = Element<S>;
  static constexpr bool kAverages = false;
  static constexpr bool kHasStrike = false;
  static constexpr bool kIsShort = false;
  static constexpr bool kHasState = false;
  static constexpr bool kReadsSpot = true;
  static constexpr bool kDrawsSpot = true;

  PathArray<S> spots, variances;

  explicit Recorder(const Call& call)
      : spots(call, mc::kSpotPaths), variances(call, mc::kVariancePaths) {}
  TENSORAD_INLINE static int legs() { return 1; }

  class Path {
   public:
    TENSORAD_INLINE Path(const Recorder& recorder, const Place<S, Model>& place)
        : spots_(recorder.spots.own(place)),
          variances_(recorder.variances.own(place)),
          terms_(place.terms()) {}

    TENSORAD_INLINE static bool draws_exponentials() { return false; }
    [[nodiscard]] TENSORAD_INLINE V cotangents_seen() const { return seen_; }
    TENSORAD_INLINE void start(const PathState<N>& state) const { write(0, state); }
    TENSORAD_INLINE void pull_back_start(PathState<N>& by) { read(0, splat(terms_.start), by); }

    template <class Row>
    TENSORAD_INLINE void advance(Step step, const Row& row, const Move<N>& move,
                                 const StepDraws<V>& draws, PathState<N>& state) const {
      state.log_spot += whole_rise(row, move, draws.spot);
      if (step.point > 0) write(step.point, state);
    }

    template <class Row>
    TENSORAD_INLINE Move<N> pull_back(Step step, const Row& row, const Move<N>& move,
                                      const StepDraws<V>& draws, const PathState<N>& before,
                                      PathState<N>& by, TermGradients<N>& /*by_term*/,
                                      N& /*by_interest*/) {
      if (step.point > 0) read(step.point, before.log_spot + whole_rise(row, move, draws.spot), by);
      return {by.log_spot, by.log_spot * draws.spot, N(), N()};
    }

    template <class... Unused>
    TENSORAD_INLINE static V settle(const Unused&... /*unused*/) {
      return V();
    }

   private:
    TENSORAD_INLINE void write(int point, const PathState<N>& state) const {
      if (!spots_.all.result) return;
      spots_.write(point, exp(state.log_spot) * terms_.reference);
      if constexpr (Model::kHasVariance) {
        variances_.write(point, state.variance * (is_finite(terms_.reference) ? T(1) : T(kNaN<T>)));
      }
    }

    TENSORAD_INLINE void read(int point, const N& log_spot, PathState<N>& by) {
      const V g = spots_.read(point);
      by.log_spot += keep(g != V(), exp(log_spot) * (g * terms_.reference));
      seen_ += abs(g);
      if constexpr (Model::kHasVariance) {
        const V of_variance = variances_.read(point);
        by.variance += N(of_variance);
        seen_ += abs(of_variance);
      }
    }

    typename PathArray<S>::Own spots_, variances_;
    const ContractTerms<S>& terms_;
    V seen_{};
  };
};

}  // namespace tensorad::TENSORAD_TARGET
