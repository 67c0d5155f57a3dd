// Prices and paths under local volatility.
#include "kernels/montecarlo/local_vol.h"

#include "kernels/montecarlo/single_asset.h"

#ifdef __CUDACC__
#include "kernels/montecarlo/local_vol_final.cuh"
#endif

namespace tensorad::TENSORAD_TARGET {

namespace {

struct LocalVolEngine : SingleAsset {
  template <class S>
  static const double* price(const Call& call, const Setup<S, LocalVol<S>>& setup) {
#ifdef __CUDACC__
    if constexpr (std::same_as<S, float>) {
      if (is_final(call, setup) && LocalVolFinalKernel<true>::takes(setup)) {
        return setup.wanted != 0 ? LocalVolFinalKernel<true>::launch(call, setup)
                                 : LocalVolFinalKernel<false>::launch(call, setup);
      }
    }
#endif
    return SingleAsset::price(call, setup);
  }
};

}  // namespace

void mc_local_vol_price(const Call& call) { run_price<LocalVol, LocalVolEngine, 1>(call); }
void mc_local_vol_simulate(const Call& call) { Simulation<LocalVol, SingleAsset>::run<1>(call); }

}  // namespace tensorad::TENSORAD_TARGET
