// The signatures of the closed-form option functions, in the order of operands.h.
#include <initializer_list>
#include <vector>

#include "core/signature.h"
#include "kernels/options/operands.h"

namespace tensorad {
namespace {

std::vector<Operand> terms_and(std::initializer_list<const char*> own) {
  std::vector<Operand> inputs;
  for (const char* name : {"spot", "strike", "maturity", "rate", "dividend"}) {
    inputs.push_back({name, {}, kBroadcasts});
  }
  for (const char* name : own) inputs.push_back({name, {}, kBroadcasts});
  inputs.push_back({"is_put", {}, kBroadcasts | kOptional, Kind::kInt64});
  return inputs;
}

}  // namespace

std::vector<Signature> option_signatures() {
  return {
      {.name = "_black_scholes",
       .label = "options.black_scholes",
       .kernels = &black_scholes_kernels,
       .inputs = terms_and({"vol"}),
       .outputs = {{"price"}}},
      {.name = "_implied_vol",
       .label = "options.implied_vol",
       .kernels = &implied_vol_kernels,
       .inputs = terms_and({"price"}),
       .outputs = {{"vol", {}, kSaved}, {"status", {}, 0, Kind::kInt32}}},
      {.name = "_heston_fourier",
       .label = "options.heston",
       .kernels = &heston_fourier_kernels,
       .inputs = terms_and({"v0", "kappa", "theta", "xi", "rho"}),
       .outputs = {{"price"}}},
  };
}

}  // namespace tensorad
