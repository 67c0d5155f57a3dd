// The closed forms of tad.options.
#pragma once

#include <tensorad/engine/curve.h>

#include <variant>

namespace tensorad::engine {

enum class Kind : uint8_t { kCall, kPut };

namespace options {

using Kinds = std::variant<Kind, Tensor>;  // bools, true for a call

Tensor black_scholes(const Numeric& spot, const Numeric& strike, const Numeric& maturity,
                     const Numeric& rate, const Numeric& vol, const Numeric& dividend = 0,
                     const Kinds& kind = Kind::kCall);
Solved implied_vol(const Numeric& price, const Numeric& spot, const Numeric& strike,
                   const Numeric& maturity, const Numeric& rate, const Numeric& dividend = 0,
                   const Kinds& kind = Kind::kCall);
Tensor heston(const Numeric& spot, const Numeric& strike, const Numeric& maturity,
              const Numeric& rate, const Numeric& v0, const Numeric& kappa, const Numeric& theta,
              const Numeric& xi, const Numeric& rho, const Numeric& dividend = 0,
              const Kinds& kind = Kind::kCall);

}  // namespace options
}  // namespace tensorad::engine
