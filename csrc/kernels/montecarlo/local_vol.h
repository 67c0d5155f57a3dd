// The model role: local volatility, by Euler steps in the log spot. The volatility is read at the
// spot where a step starts, and at the time halfway through it.
#pragma once

#include "kernels/montecarlo/surface.h"
#include "kernels/montecarlo/surface_adjoint.h"

namespace tensorad::TENSORAD_TARGET {

template <class S>
struct LocalVol : AlwaysDifferentiable {
  using N = Lanes<S>;
  using V = Values<S>;
  using T = Element<S>;
  // A step's index is the first node of the surface's row before it, and kWeight is the weight of
  // the row after.
  enum Own : uint8_t { kRootStep = kFirstCoefficient, kWeight };
  static constexpr int kCoefficients = kWeight + 1;
  static constexpr int kLastInput = mc::kSurfaceVols;
  static constexpr int64_t kInputsOfSteps = 1 << mc::kSurfaceTimes;
  static constexpr bool kDependsOnTime = true;
  static constexpr bool kHasAssets = false;
  static constexpr bool kHasVariance = false;
  static constexpr bool kReadsSpot = true;
  static constexpr bool kHurries = false;  // local_vol_final.cuh is its quick loop

  Surfaces<S> surfaces;

  explicit LocalVol(const Call& call) : surfaces(call) {}
  static int factors() { return 1; }
  [[nodiscard]] TENSORAD_HOST_INLINE TeamNeeds needs(int64_t wanted) const {
    return SurfaceAdjoint<T>::needs(surfaces.spots, (wanted >> mc::kSurfaceSpots & 1) != 0);
  }

  template <class X>
  TENSORAD_INLINE int coefficients(const Contract<X, S>& contract, int step, X* out) const {
    out[kRootStep] = sqrt(contract.length(step));
    const X time = contract.time(step) + (contract.length(step) * 0.5);
    const int after = count_up_to(primal(time), surfaces.times,
                                  [&](int j) { return contract.value(mc::kSurfaceTimes, j); });
    out[kWeight] = X();
    if (after > 0 && after < surfaces.times) {
      const X start = contract(mc::kSurfaceTimes, after - 1);
      out[kWeight] = (time - start) / (contract(mc::kSurfaceTimes, after) - start);
    }
    return larger(after - 1, 0) * surfaces.spots;
  }

  template <class C>
  TENSORAD_INLINE static bool is_sound(const C& contract) {
    return contract.rises(mc::kSurfaceTimes) && contract.rises(mc::kSurfaceSpots) &&
           contract.at_least(mc::kSurfaceTimes, 0) && contract.positive(mc::kSurfaceSpots) &&
           contract.at_least(mc::kSurfaceVols, 0);
  }

  // From each row's least volatility, since a surface's wings may be steep. A row stands for the
  // times that are nearest to it.
  template <class C>
  [[nodiscard]] TENSORAD_INLINE double log_variance(const C& contract) const {
    const double maturity = contract.value(mc::kMaturity);
    const auto start_of = [&](int row) {
      if (row == 0 || row == surfaces.times) return row == 0 ? 0 : maturity;
      return smaller(
          (contract.value(mc::kSurfaceTimes, row - 1) + contract.value(mc::kSurfaceTimes, row)) / 2,
          maturity);
    };
    double sum = 0;
    for (int row = team_rank(0); row < surfaces.times; row += kTeamThreads) {
      double least = kInfinity<double>;
      for (int k = 0; k < surfaces.spots; ++k)
        least = smaller(least, contract.value(mc::kSurfaceVols, (row * surfaces.spots) + k));
      sum += least * least * (start_of(row + 1) - start_of(row));
    }
#ifdef __CUDACC__
    sum = team_sum(sum);
#endif
    return sum;
  }

  template <class C>
  TENSORAD_INLINE static bool can_smooth(const C& contract, const Smoothing& smoothing) {
    return !(smoothing.by_own_noise || smoothing.at_every_step) ||
           contract.at_least(mc::kSurfaceVols, 1e-4);
  }

  template <class C>
  TENSORAD_INLINE void prepare(const C& contract, Share share) const {
    surfaces.fill(contract, share);
  }

  TENSORAD_INLINE SurfaceAdjoint<T> adjoint(const Setup<S, LocalVol>& setup, const Team& team,
                                            char* scratch) const {
    const auto bin = [&](int input) { return setup.wants(input) ? setup.entry_bin(input) : -1; };
    return {team,
            scratch,
            surfaces.times,
            surfaces.spots,
            bin(mc::kSurfaceVols),
            bin(mc::kSurfaceSpots)};
  }

  using Note = SurfacePoint<S>;

  class Path {
   public:
    using Row = StepRow<S, kCoefficients>;

    TENSORAD_INLINE Path(const Setup<S, LocalVol>& setup, int64_t contract, const Team& team,
                         char* scratch)
        : setup_(setup),
          contract_(contract),
          surface_(setup.model.surfaces.of(contract)),
          adjoint_(setup.model.adjoint(setup, team, scratch)) {}

    TENSORAD_INLINE static void start(PathState<N>& /*state*/) {}
    TENSORAD_INLINE void start_sweep() { adjoint_.start(); }
    TENSORAD_INLINE void finish_sweep(const PathState<N>& /*cotangent*/) {
      adjoint_.finish(setup_.parameters.inputs[mc::kSurfaceSpots].row(contract_));
    }

    [[nodiscard]] TENSORAD_INLINE Note look(const Row& row, const PathState<N>& state) const {
      return surface_.at(row.index, splat(row.coefficient[kWeight]), state.log_spot,
                         surface_.ruler.is_even);
    }

    template <class Payoff>
    TENSORAD_INLINE static Move<N> move(const Row& row, const Note& note,
                                        const PathState<N>& /*state*/,
                                        const StepDraws<V>& /*draws*/) {
      return lognormal_move(note.vol * splat(row.coefficient[kRootStep]));
    }

    template <class Payoff, class Through>
    TENSORAD_INLINE void pull_back(const Row& row, const Note& note, const PathState<N>& /*before*/,
                                   const StepDraws<V>& /*draws*/, Through through_payoff,
                                   PathState<N>& cotangent, N* by) {
      const N deviation = note.vol * row.coefficient[kRootStep];
      const N by_step = by_deviation(deviation, through_payoff(lognormal_move(deviation)));
      const N by_vol = by_step * row.coefficient[kRootStep];
      by[kRootStep] += by_step * note.vol;
      if (setup_.bins_by_step) by[kWeight] += by_vol * surface_.later_less_earlier(row.index, note);
      cotangent.log_spot += by_vol * note.slope;
      const T share = adjoint_.template enter<false>(row.index, row.coefficient[kWeight]);
      adjoint_.template add_to_vols<false>(note, by_vol, share);
      adjoint_.add_to_spots(note, by_vol);
    }

   private:
    const Setup<S, LocalVol>& setup_;
    int64_t contract_;
    Surface<S> surface_;
    SurfaceAdjoint<T> adjoint_;
  };
};

}  // namespace tensorad::TENSORAD_TARGET
