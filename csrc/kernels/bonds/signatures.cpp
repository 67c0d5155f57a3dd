// The signatures of the bond and curve functions, in the order of operands.h.
#include <cstdint>
#include <utility>
#include <vector>

#include "core/error.h"
#include "core/signature.h"
#include "kernels/bonds/operands.h"

namespace tensorad {
namespace {

constexpr int64_t kMaxKnots = int64_t{1} << 20;
constexpr Option kInterpolationOption{"interpolation", kLinearZero, kLogDiscount};
constexpr Axis kKnotsOfCurve{"the curve", "knots"};
constexpr Axis kScenariosOfCurve{"the curve", "scenarios"};

void check_knots(const char* label, int64_t knots) {
  if (knots < 1 || knots > kMaxKnots) {
    fail(Fault::kValue, label, ": the curve must have 1 to ", kMaxKnots, " knots, but has ", knots);
  }
}

void check_curve(const char* label, const Call& call, bool /*on_host*/) {
  check_knots(label, call.extent[curve::kKnotAxis]);
}

// Calls check(first element) for each distinct batch entry of a dense index operand.
template <class Check>
void for_each_index_row(const Call& call, int position, Check check) {
  const View& view = call.inputs[position];
  const int64_t rows = view.batch_stride == 0 && call.batch > 0 ? 1 : call.batch;
  for (int64_t row = 0; row < rows; ++row) {
    check(static_cast<const int64_t*>(view.data) + (row * view.batch_stride));
  }
}

void check_book(const char* label, const Call& call, bool on_host) {
  using book::kSliceWidth;
  const int64_t flows = call.extent[book::kFlowAxis];
  const int64_t bonds = call.extent[book::kBondAxis];
  const int64_t last = 2 * ((bonds + kSliceWidth - 1) / kSliceWidth);
  if (flows % kSliceWidth != 0) {
    fail(Fault::kValue, label, ": times must fill rows of ", kSliceWidth, ", but has ", flows,
         " elements");
  }
  if (call.extent[book::kSliceAxis] != last + 1) {
    fail(Fault::kValue, label, ": slices must have ", last + 1, " offsets for ", bonds,
         " bonds, but has ", call.extent[book::kSliceAxis]);
  }
  if (!on_host) return;

  for_each_index_row(call, book::kSlices, [&](const int64_t* slices) {
    for (int64_t i = 0; i <= last; ++i) {
      const bool rises = i == 0 ? slices[0] == 0 : slices[i] >= slices[i - 1];
      if (!rises || (i == last && slices[i] != flows / kSliceWidth)) {
        fail(Fault::kValue, label, ": slices must rise from 0 to ", flows / kSliceWidth,
             ", but slices[", i, "] is ", slices[i]);
      }
    }
  });
  for_each_index_row(call, book::kOrder, [&](const int64_t* order) {
    std::vector<bool> seen(bonds);
    for (int64_t i = 0; i < bonds; ++i) {
      if (order[i] < 0 || order[i] >= bonds || seen[order[i]]) {
        fail(Fault::kValue, label, ": order must name each of ", bonds, " bonds once, but order[",
             i, "] is ", order[i]);
      }
      seen[order[i]] = true;
    }
  });
}

void check_book_and_curve(const char* label, const Call& call, bool on_host) {
  check_knots(label, call.extent[book::kKnotAxis]);
  check_book(label, call, on_host);
}

std::vector<Operand> zero_coupon_inputs(const std::vector<int>& axes) {
  return {{"face", axes, kBroadcasts},
          {"maturity", axes, kBroadcasts},
          {"rate", axes, kBroadcasts},
          {"spread", axes, kBroadcasts | kOptional, Kind::kReal, zero_bond::kRate}};
}

Operand per_bond(const char* name, int traits = 0, Kind kind = Kind::kReal) {
  return {name, {book::kBondAxis}, traits, kind};
}

std::vector<Operand> solver_outputs(const char* root) {
  return {per_bond(root, kSaved), per_bond("inverse_slope", kSaved | kAuxiliary),
          per_bond("status", 0, Kind::kInt32)};
}

enum class Discounting : uint8_t { kOnCurve, kAtYield };

Signature book_function(Signature function, Discounting discounting, Operand quote,
                        std::vector<Operand> outputs) {
  function.axes = {{"the book", "flows"}, {"the book", "slice offsets"}, {"the book", "bonds"}};
  function.inputs = {{"times", {book::kFlowAxis}, kDense | kPackets},
                     {"amounts", {book::kFlowAxis}, kDense | kPackets},
                     {"slices", {book::kSliceAxis}, kDense, Kind::kInt64},
                     per_bond("order", kDense, Kind::kInt64),
                     std::move(quote)};
  if (discounting == Discounting::kOnCurve) {
    function.axes.push_back(kKnotsOfCurve);
    function.inputs.push_back({"knots", {book::kKnotAxis}, kDense});
    function.inputs.push_back({"zero_rates", {book::kKnotAxis}, kDense});
    function.options = {kInterpolationOption, {"compounding", 0, 366}};
    function.check = check_book_and_curve;
  } else {
    function.inputs.push_back(per_bond("stub", kBroadcasts | kOptional));
    function.inputs.push_back(per_bond("frequency", kBroadcasts, Kind::kInt64));
    function.check = check_book;
  }
  function.inputs.push_back(per_bond("accrued", kBroadcasts | kOptional));
  function.outputs = std::move(outputs);
  return function;
}

// Risk is on dirty prices, so it takes no accrued interest.
Signature on_dirty_prices(Signature function) {
  function.inputs.pop_back();
  return function;
}

Signature risk_function(const Operand& spread) {
  Signature function = on_dirty_prices(
      book_function({"_bond_risk", "bonds.risk", &bond_risk_kernels}, Discounting::kOnCurve, spread,
                    {{"table", {book::kBondAxis, book::kColumnAxis}}}));
  function.axes.push_back(kScenariosOfCurve);
  function.axes.push_back({.owner = "the table",
                           .unit = "columns",
                           .follows = book::kKnotAxis,
                           .extra = book::kFirstKeyRate,
                           .multiple = book::kColumnMultiple});
  return function;
}

Signature portfolio_function(const Operand& spread) {
  Signature function = book_function(
      {"_bond_portfolio_value", "bonds.portfolio_value", &bond_portfolio_value_kernels},
      Discounting::kOnCurve, spread, {{"value", {book::kScenarioAxis}}});
  function.axes.push_back(kScenariosOfCurve);
  function.inputs[book::kZeroRates].axes = {book::kScenarioAxis, book::kKnotAxis};
  function.inputs[book::kHoldings] = per_bond("holdings", kBroadcasts);
  return function;
}

}  // namespace

std::vector<Signature> bond_signatures() {
  const Operand spread = per_bond("spread", kBroadcasts | kOptional);
  const Operand price = per_bond("price", kBroadcasts);
  const Operand ytm = per_bond("ytm", kBroadcasts);
  return {
      {.name = "zero_coupon_price",
       .label = "bonds.zero_coupon_price",
       .kernels = &zero_coupon_price_kernels,
       .inputs = zero_coupon_inputs({}),
       .outputs = {{"price"}}},
      {.name = "zero_coupon_portfolio",
       .label = "bonds.zero_coupon_portfolio",
       .kernels = &zero_coupon_portfolio_kernels,
       .axes = {{"the portfolio", "bonds"}},
       .inputs = zero_coupon_inputs({0}),
       .outputs = {{"value", {}, kSaved},
                   {"mean_yield", {}, kSaved},
                   {"duration", {}, kSaved},
                   {"convexity", {}, kSaved}}},
      {.name = "curve_zero_rate",
       .label = "Curve.zero_rate",
       .kernels = &curve_zero_rate_kernels,
       .axes = {kKnotsOfCurve, {"t", "times"}},
       .inputs = {{"knots", {curve::kKnotAxis}, kDense},
                  {"zero_rates", {curve::kKnotAxis}, kDense},
                  {"t", {curve::kTimeAxis}}},
       .outputs = {{"rate", {curve::kTimeAxis}}},
       .options = {kInterpolationOption},
       .check = check_curve},
      {.name = "bootstrap_par_yields",
       .label = "Curve.from_par_yields",
       .kernels = &bootstrap_par_yields_kernels,
       .axes = {{"the curve", "tenors"}},
       .inputs = {{"tenors", {curve::kKnotAxis}}, {"par_yields", {curve::kKnotAxis}}},
       .outputs = {{"zero_rates", {curve::kKnotAxis}, kSaved}},
       .options = {kInterpolationOption, {"frequency", 1, 12}},
       .check = check_curve},
      book_function({"_bond_price", "bonds.price", &bond_price_kernels}, Discounting::kOnCurve,
                    spread, {per_bond("price")}),
      book_function({"_bond_z_spread", "bonds.z_spread", &bond_z_spread_kernels},
                    Discounting::kOnCurve, price, solver_outputs("spread")),
      book_function(
          {"_bond_price_from_yield", "bonds.price_from_yield", &bond_price_from_yield_kernels},
          Discounting::kAtYield, ytm, {per_bond("price")}),
      book_function(
          {"_bond_yield_from_price", "bonds.yield_from_price", &bond_yield_from_price_kernels},
          Discounting::kAtYield, price, solver_outputs("ytm")),
      risk_function(spread),
      on_dirty_prices(book_function(
          {"_bond_yield_risk", "bonds.yield_risk", &bond_yield_risk_kernels}, Discounting::kAtYield,
          ytm,
          {per_bond("macaulay"), per_bond("modified"), per_bond("convexity"), per_bond("dv01")})),
      portfolio_function(spread),
  };
}

}  // namespace tensorad
