// The model role: local volatility, by Euler steps in the log spot. The volatility is read at the
// spot where a step starts, and at the time halfway through it.
#pragma once

#include "kernels/montecarlo/surface.h"
#include "kernels/montecarlo/surface_adjoint.h"

namespace tensorad::TENSORAD_TARGET {

template <class S>
struct LocalVol {
  using N = Lanes<S>;
  using V = Values<S>;
  using T = Element<S>;
  // A step's index is the surface's row before it, and kWeight is that of the row after.
  enum Own : uint8_t { kRootStep = kFirstCoefficient, kWeight };
  static constexpr int kCoefficients = kWeight + 1;
  static constexpr int kLastInput = mc::kSurfaceVols;
  static constexpr int64_t kInputsOfSteps = 1 << mc::kSurfaceTimes;
  static constexpr bool kDependsOnTime = true;
  static constexpr bool kHasAssets = false;
  static constexpr bool kHasVariance = false;
  static constexpr bool kReadsSpot = true;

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
    return larger(after - 1, 0);
  }

  template <class C>
  TENSORAD_INLINE static bool is_sound(const C& contract) {
    return contract.rises(mc::kSurfaceTimes) && contract.rises(mc::kSurfaceSpots) &&
           contract.at_least(mc::kSurfaceTimes, 0) && contract.positive(mc::kSurfaceSpots) &&
           contract.at_least(mc::kSurfaceVols, 0);
  }

  // From the least volatility of the first row, since a surface's wings may be steep.
  template <class C>
  [[nodiscard]] TENSORAD_INLINE double log_variance(const C& contract) const {
    double least = kInfinity<double>;
    for (int k = 0; k < surfaces.spots; ++k)
      least = smaller(least, contract.value(mc::kSurfaceVols, k));
    return least * least * contract.value(mc::kMaturity);
  }

  template <class C>
  TENSORAD_INLINE void prepare(const C& contract) const {
    surfaces.fill(contract);
  }

  template <class C>
  TENSORAD_INLINE static bool has_derivative(const C& /*contract*/, int /*input*/,
                                             bool /*needs_noise*/) {
    return true;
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
          adjoint_(team, scratch, setup.model.surfaces.times, setup.model.surfaces.spots,
                   setup.wants(mc::kSurfaceVols) ? setup.entry_bin(mc::kSurfaceVols) : -1,
                   setup.wants(mc::kSurfaceSpots) ? setup.entry_bin(mc::kSurfaceSpots) : -1) {}

    TENSORAD_INLINE static void start(PathState<N>& /*state*/) {}
    TENSORAD_INLINE void start_sweep() { adjoint_.start(); }
    TENSORAD_INLINE void finish_sweep(const PathState<N>& /*cotangent*/) {
      adjoint_.finish(setup_.parameters.inputs[mc::kSurfaceSpots].row(contract_));
    }

    [[nodiscard]] TENSORAD_INLINE Note look(const Row& row, const PathState<N>& state) const {
      return surface_.at(row.index, splat(row.coefficient[kWeight]), state.log_spot);
    }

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
      adjoint_.add(row.index, row.coefficient[kWeight], note, by_vol);
    }

   private:
    const Setup<S, LocalVol>& setup_;
    int64_t contract_;
    Surface<S> surface_;
    SurfaceAdjoint<T> adjoint_;
  };
};

}  // namespace tensorad::TENSORAD_TARGET
