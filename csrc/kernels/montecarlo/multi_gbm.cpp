// Prices and paths of several assets.
#include "kernels/montecarlo/multi_gbm.h"

#include "kernels/montecarlo/calls.h"
#include "kernels/montecarlo/multi_final.h"
#include "kernels/montecarlo/multi_payoffs.h"

namespace tensorad::TENSORAD_TARGET {
namespace {

struct MultiAsset {
  template <class S>
  static const double* price(const Call& call, const Setup<S, MultiGbm<S>>& setup) {
    if (setup.parameters.steps == 1 && !call.inputs[mc::kLoadings + 1 + mc::kExercise].present)
      return setup.wanted != 0 ? in_one_step<true>(call, setup) : in_one_step<false>(call, setup);
    return setup.wanted != 0 ? run<MultiPayoff, true>(call, setup)
                             : run<MultiPayoff, false>(call, setup);
  }

  template <class S>
  static void simulate(const Call& call, const Setup<S, MultiGbm<S>>& setup) {
    run<MultiRecorder, false>(call, setup);
  }

  template <class S>
  static const double* pull_back(const Call& call, const Setup<S, MultiGbm<S>>& setup) {
    return run<MultiRecorder, true>(call, setup);
  }

 private:
  // On the GPU, float32 has a kernel for each small number of assets.
  template <bool kGradient, int kAssets = kBlockDraws, class T>
  static const double* in_one_step(const Call& call, const Setup<T, MultiGbm<T>>& setup) {
    if constexpr (kTeamThreads > 1 && std::same_as<T, float> && kAssets > 1) {
      const bool fits =
          setup.model.count == kAssets && setup.sampling.mirrors == 1 && !setup.sampling.is_sobol();
      return fits ? MultiFinalKernel<T, kAssets, kGradient>::launch(call, setup)
                  : in_one_step<kGradient, kAssets - 1>(call, setup);
    } else {
      return MultiFinalKernel<T, 0, kGradient>::launch(call, setup);
    }
  }

  template <template <class, bool> class Payoff, bool kGradient, class S>
  static const double* run(const Call& call, const Setup<S, MultiGbm<S>>& setup) {
    if constexpr (kTeamThreads > 1 && kDepth<S> == 0) {
      if (setup.model.count <= kBlockDraws)
        return MultiKernel<S, true, Payoff<S, true>, kGradient>::launch(call, setup);
    }
    return MultiKernel<S, false, Payoff<S, false>, kGradient>::launch(call, setup);
  }
};

}  // namespace

void mc_multi_gbm_price(const Call& call) { run_price<MultiGbm, MultiAsset, 1>(call); }
void mc_multi_gbm_simulate(const Call& call) { Simulation<MultiGbm, MultiAsset>::run<2>(call); }

}  // namespace tensorad::TENSORAD_TARGET
