// Prices and paths under local volatility.
#include "kernels/montecarlo/local_vol.h"

#include "kernels/montecarlo/single_asset.h"

namespace tensorad::TENSORAD_TARGET {

void mc_local_vol_price(const Call& call) { run_price<LocalVol, SingleAsset, 1>(call); }
void mc_local_vol_simulate(const Call& call) { Simulation<LocalVol, SingleAsset>::run<1>(call); }

}  // namespace tensorad::TENSORAD_TARGET
