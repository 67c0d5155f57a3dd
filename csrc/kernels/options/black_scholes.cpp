// Black-Scholes prices: the intrinsic value, plus a time value that is the same for calls and puts.
#include "kernels/options/black.h"
#include "kernels/options/pointwise.h"

namespace tensorad::TENSORAD_TARGET {
namespace {

using namespace vanilla;

struct BlackScholes {
  static constexpr int kInputs = kVol + 1;
  static constexpr int64_t kCost = 8;
  static constexpr bool kSolves = false;
  static constexpr bool kWidens = false;

  template <class T>
  TENSORAD_INLINE static Lanes<T> value(const ByInput<T, kInputs>& inputs, Conditions<T> is_put) {
    const Legs<T> legs(inputs, is_put);
    const Lanes<T> s = inputs[kVol] * sqrt(legs.maturity);
    const Lanes<T> time_value = legs.smaller_leg() * time_value_share(legs.moneyness, s);
    return (legs.intrinsic() + time_value) *
           one_or_nan<T>(legs.valid && is_non_negative(inputs[kVol]));
  }

  template <class S>
  TENSORAD_INLINE static ByInput<S, kInputs> gradient(const ByInput<S, kInputs>& inputs,
                                                      Conditions<S> is_put) {
    const Legs<S> legs(inputs, is_put);
    const Lanes<S> mark = one_or_nan<S>(legs.valid && is_non_negative(inputs[kVol]));
    ByInput<S, kInputs> slopes = black_gradient(legs, inputs[kVol]);
    TENSORAD_UNROLL
    for (int k = 0; k < kInputs; ++k) slopes[k] *= mark;
    return slopes;
  }
};

}  // namespace

void black_scholes(const Call& call) { dispatch_formula<BlackScholes>(call); }

}  // namespace tensorad::TENSORAD_TARGET
