#include <tensorad/engine/options.h>

#include "engine/pricing/placement.h"

namespace tensorad::engine::options {
namespace {

using detail::Named;
using detail::pricing_op;
using enum detail::Range;

// It is absent for calls.
Tensor is_put(const Op& op, const Kinds& kind) {
  if (const auto* flags = std::get_if<Tensor>(&kind)) {
    if (flags->dtype() != Dtype::kBool)
      fail(Fault::kType, op.label, ": kind must be bools, but is ", name_of(flags->dtype()));
    return 1 - *flags;
  }
  return std::get<Kind>(kind) == Kind::kPut ? scalar(1, {Dtype::kInt64}) : Tensor();
}

Operands<Tensor> evaluate(const Op& op, const Numeric& spot, const Numeric& strike,
                          const Numeric& maturity, const Numeric& rate, const Numeric& dividend,
                          const Kinds& kind, std::initializer_list<Named> own) {
  std::vector<Named> all{{"spot", spot, kNotNegative},
                         {"strike", strike, kNotNegative},
                         {"maturity", maturity, kNotNegative},
                         {"rate", rate},
                         {"dividend", dividend}};
  all.insert(all.end(), own);
  Tensors inputs = detail::Placement(op.label.c_str(), all)(all);
  inputs.push_back(is_put(op, kind));
  return detail::run(op, inputs);
}

}  // namespace

Tensor black_scholes(const Numeric& spot, const Numeric& strike, const Numeric& maturity,
                     const Numeric& rate, const Numeric& vol, const Numeric& dividend,
                     const Kinds& kind) {
  return evaluate(pricing_op<"_black_scholes">(), spot, strike, maturity, rate, dividend, kind,
                  {{"vol", vol, kNotNegative}})[0];
}

Solved implied_vol(const Numeric& price, const Numeric& spot, const Numeric& strike,
                   const Numeric& maturity, const Numeric& rate, const Numeric& dividend,
                   const Kinds& kind) {
  const Operands<Tensor> found = evaluate(pricing_op<"_implied_vol">(), spot, strike, maturity,
                                          rate, dividend, kind, {{"price", price}});
  return {found[0], found[1]};
}

Tensor heston(const Numeric& spot, const Numeric& strike, const Numeric& maturity,
              const Numeric& rate, const Numeric& v0, const Numeric& kappa, const Numeric& theta,
              const Numeric& xi, const Numeric& rho, const Numeric& dividend, const Kinds& kind) {
  return evaluate(pricing_op<"_heston_fourier">(), spot, strike, maturity, rate, dividend, kind,
                  {{"v0", v0, kNotNegative},
                   {"kappa", kappa, kNotNegative},
                   {"theta", theta, kNotNegative},
                   {"xi", xi, kNotNegative},
                   {"rho", rho, kUpToOne}})[0];
}

}  // namespace tensorad::engine::options
