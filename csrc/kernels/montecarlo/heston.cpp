// Prices and paths under Heston.
#include "kernels/montecarlo/heston.h"

#include "kernels/montecarlo/single_asset.h"

namespace tensorad::TENSORAD_TARGET {

void mc_heston_price(const Call& call) { run_price<Heston, SingleAsset, 2>(call); }
void mc_heston_simulate(const Call& call) { Simulation<Heston, SingleAsset>::run<1>(call); }

}  // namespace tensorad::TENSORAD_TARGET
