#include <tensorad/engine/bonds.h>

#include <cmath>

#include "engine/pricing/placement.h"

namespace tensorad::engine {
namespace {

using detail::Named;
using detail::Placement;
using detail::pricing_op;
using detail::run;

void check_knots(const char* label, const Tensor& knots, const Tensor& quotes) {
  if (knots.dim() != 1 || knots.numel() == 0 || quotes.shape().part(-1) != knots.shape())
    detail::mismatch(label, "it takes [knots] and [..., knots], with one knot or more",
                     {knots, quotes});
  if (knots.device() != quotes.device()) {
    fail(Fault::kValue, label, ": the knots are on ", knots.device(), " but the rates are on ",
         quotes.device());
  }
}

}  // namespace

Curve::Curve(Tensor times, Tensor zero_rates, Interpolation interpolation)
    : times_(std::move(times)), zero_rates_(std::move(zero_rates)), interpolation_(interpolation) {
  check_knots("Curve", times_, zero_rates_);
}

Curve Curve::from_par_yields(const Tensor& tenors, const Tensor& par_yields, int64_t frequency,
                             Interpolation interpolation) {
  const Placement place("Curve.from_par_yields", {}, {tenors, par_yields});
  check_knots(place.label, tenors, par_yields);
  return {tenors,
          run(pricing_op<"bootstrap_par_yields">(), {place(tenors), place(par_yields)},
              {static_cast<int64_t>(interpolation), frequency})[0],
          interpolation};
}

Tensor Curve::zero_rate(const Numeric& t) const {
  const Named given{"t", t};
  const Placement place("Curve.zero_rate", {given}, {times_, zero_rates_});
  const Tensor when = place.on_device(given);
  return run(pricing_op<"curve_zero_rate">(),
             {place(times_), place(zero_rates_), when.reshape({when.numel()})},
             {static_cast<int64_t>(interpolation_)})[0]
      .reshape(zero_rates_.shape().part(0, -1).then(when.shape()));
}

Tensor Curve::discount(const Numeric& t) const {
  return bonds::zero_coupon_price(1, t, zero_rate(t));
}

Tensor Curve::forward_rate(const Numeric& t1, const Numeric& t2) const {
  const Named first{"t1", t1};
  const Named second{"t2", t2};
  if (!t1.tensor.defined() && !t2.tensor.defined() && t1.number == t2.number)
    fail(Fault::kValue, "Curve.forward_rate: t1 and t2 must differ, but both are ", t1.number);
  const Placement place("Curve.forward_rate", {first, second}, {times_, zero_rates_});
  const Tensor length = place.on_device(second) - place(first);
  const Tensor start = place.on_device(first).expand(length.shape());
  const Tensor near = zero_rate(start);
  const Tensor far = zero_rate(place.on_device(second).expand(length.shape()));
  // Bad elements are replaced first, so that masking them out of a loss leaves no NaN behind.
  const Tensor is_good = logical_and(lt(abs(near + far), INFINITY), ne(length, 0));
  const auto good = [&](const Tensor& x) { return where(is_good, x, 1); };
  return where(is_good, good(far) + ((good(far) - good(near)) * good(start) / good(length)), NAN);
}

}  // namespace tensorad::engine
