#include "engine/pricing/book.h"
#include "engine/pricing/placement.h"
#include "kernels/bonds/operands.h"

namespace tensorad::engine::bonds {
namespace {

using detail::Named;
using detail::Placement;
using detail::pricing_op;

// A call of one of a book's ops, whose last input may be still to come.
struct BookCall {
  Placement place;
  Tensors inputs;
  std::vector<int64_t> options;

  BookCall(const char* label, const Book& book, const Tensor& times, const Named& quote,
           const Tensors& deciders)
      : place(label, {quote}, deciders),
        inputs{place(times), place(book.flows().amounts()), book.flows().bounds, book.flows().order,
               place(quote)} {}

  BookCall& with_accrued(const Book& book, bool dirty) {
    inputs.push_back(dirty ? Tensor() : place(book.accrued()));
    return *this;
  }
  [[nodiscard]] Operands<Tensor> run(const Op& op) const {
    return detail::run(op, inputs, options);
  }
  [[nodiscard]] Solved solve(const Op& op) const {
    const Operands<Tensor> found = run(op);
    return {found[book::kRoot], found[book::kStatus]};
  }
};

BookCall on_curve(const char* label, const Book& book, const Curve& curve, const Named& quote,
                  int64_t compounding, const Tensor& holdings = {}) {
  BookCall call(label, book, book.flows().times(), quote,
                {book.accrued(), curve.times(), curve.zero_rates(), holdings});
  call.inputs.insert(call.inputs.end(),
                     {call.place(curve.times()), call.place(curve.zero_rates())});
  call.options = {static_cast<int64_t>(curve.interpolation()), compounding};
  return call;
}

BookCall at_yield(const char* label, const Book& book, const Named& quote, Convention convention) {
  const detail::YieldClock clock = book.flows().clock();
  BookCall call(label, book, clock.times, quote, {book.accrued()});
  Tensors& inputs = call.inputs;
  if (convention == Convention::kStreet) {
    inputs.insert(inputs.end(), {call.place(clock.street_stub), clock.street_frequency});
  } else if (convention == Convention::kTreasury) {
    inputs.insert(inputs.end(), {call.place(clock.treasury_stub), clock.treasury_frequency});
  } else {
    inputs.insert(inputs.end(), {Tensor(), book.flows().frequency});
  }
  return call;
}

Operands<Tensor> zero_coupon(const Op& op, const Numeric& face, const Numeric& maturity,
                             const Numeric& rate, const Numeric& spread) {
  const std::vector<Named> all{
      {"face", face}, {"maturity", maturity}, {"rate", rate}, {"spread", spread}};
  return detail::run(op, Placement(op.label.c_str(), all)(all));
}

}  // namespace

Tensor price(const Book& book, const Curve& curve, const Numeric& spread, const OnCurve& settings) {
  return on_curve("bonds.price", book, curve, {"spread", spread}, settings.compounding)
      .with_accrued(book, settings.dirty)
      .run(pricing_op<"_bond_price">())[0];
}

Solved z_spread(const Book& book, const Curve& curve, const Numeric& price,
                const OnCurve& settings) {
  return on_curve("bonds.z_spread", book, curve, {"price", price}, settings.compounding)
      .with_accrued(book, settings.dirty)
      .solve(pricing_op<"_bond_z_spread">());
}

Tensor price_from_yield(const Book& book, const Numeric& ytm, const AtYield& settings) {
  return at_yield("bonds.price_from_yield", book, {"ytm", ytm}, settings.convention)
      .with_accrued(book, settings.dirty)
      .run(pricing_op<"_bond_price_from_yield">())[0];
}

Solved yield_from_price(const Book& book, const Numeric& price, const AtYield& settings) {
  return at_yield("bonds.yield_from_price", book, {"price", price}, settings.convention)
      .with_accrued(book, settings.dirty)
      .solve(pricing_op<"_bond_yield_from_price">());
}

Risk risk(const Book& book, const Curve& curve, const Numeric& spread, int64_t compounding) {
  const Tensor table = on_curve("bonds.risk", book, curve, {"spread", spread}, compounding)
                           .run(pricing_op<"_bond_risk">())[0];
  return {table.select(-1, book::kDirtyPrice), table.select(-1, book::kDv01),
          table.select(-1, book::kDuration), table.select(-1, book::kConvexity),
          table.slice(-1, {book::kFirstKeyRate, book::kFirstKeyRate + curve.times().numel()})};
}

YieldRisk yield_risk(const Book& book, const Numeric& ytm, Convention convention) {
  const Operands<Tensor> found = at_yield("bonds.yield_risk", book, {"ytm", ytm}, convention)
                                     .run(pricing_op<"_bond_yield_risk">());
  return {found[0], found[1], found[2], found[3]};
}

Tensor portfolio_value(const Book& book, const Curve& curve, const Numeric& holdings,
                       const Numeric& spread, int64_t compounding) {
  constexpr const char* kLabel = "bonds.portfolio_value";
  BookCall call = on_curve(kLabel, book, curve, {"spread", spread}, compounding, holdings.tensor);
  call.inputs.push_back(call.place(Named{"holdings", holdings}));
  const Tensor& face = call.inputs[book::kHoldings];
  if (face.dim() > 1 || call.inputs[book::kQuote].dim() > 1) {
    detail::mismatch(kLabel, "holdings and spread must be one value or one for each bond",
                     {face, call.inputs[book::kQuote]});
  }
  Tensor& rates = call.inputs[book::kZeroRates];
  const Shape scenarios = rates.shape().part(0, -1);
  rates = rates.reshape({scenarios.product(), rates.size(-1)});
  return call.run(pricing_op<"_bond_portfolio_value">())[0].reshape(scenarios);
}

Tensor zero_coupon_price(const Numeric& face, const Numeric& maturity, const Numeric& rate,
                         const Numeric& spread) {
  return zero_coupon(pricing_op<"zero_coupon_price">(), face, maturity, rate, spread)[0];
}

ZeroCouponPortfolio zero_coupon_portfolio(const Numeric& face, const Numeric& maturity,
                                          const Numeric& rate, const Numeric& spread) {
  const Operands<Tensor> found =
      zero_coupon(pricing_op<"zero_coupon_portfolio">(), face, maturity, rate, spread);
  return {found[0], found[1], found[2], found[3]};
}

}  // namespace tensorad::engine::bonds
