// The value of a book's holdings under each scenario curve. Nothing has a row for each scenario and
// bond: gradients by scenario sum over the bonds, and those by bond over the scenarios.
//
// Scenarios that the equivalent flows reach are valued on those. The kernels here take the rest,
// and price every flow.
#include "core/partial_sums.h"
#include "kernels/bonds/book_adjoint.h"
#include "kernels/bonds/equivalent_value.h"

namespace tensorad::TENSORAD_TARGET {
namespace {

template <class S, template <class> class Discounting>
struct Scenarios {
  Positions<S> positions;
  typename Discounting<S>::Operands discounting;
  Source<Element<S>> cotangent;
  const bool* reached = nullptr;  // by task

  explicit Scenarios(const Call& call)
      : positions(call), discounting(call), cotangent(Source<Element<S>>::of(call.cotangents[0])) {}

  // Calls then(equivalent value) if the call has one.
  template <class Then>
  void try_equivalent_flows(const Call& call, Then then) {
    if constexpr (kDepth<S> == 0) {
      if (!EquivalentValue<S>::suits(call)) return;
      const EquivalentValue<S> equivalent(call, positions, discounting.curves);
      reached = equivalent.reached();
      then(equivalent);
    }
  }

  // A task is one scenario of one batch entry.
  [[nodiscard]] Work work(const Call& call) const {
    const Work book = positions.book.work(call);
    return {book.rows * positions.scenarios, book.items, book.cost};
  }

  [[nodiscard]] TENSORAD_INLINE bool skips(int64_t task) const {
    return reached != nullptr && reached[task];
  }

  struct Own {
    Bonds<S> bonds;
    Discounting<S> discounting;
  };

  [[nodiscard]] TENSORAD_INLINE Own under(int64_t row, int64_t scenario,
                                          const Bonds<S>& bonds) const {
    auto operands = discounting;
    operands.curves = discounting.curves.scenario(scenario);
    return {bonds, Discounting<S>(operands, row, bonds)};
  }
};

// A row of the launch is a task, and a lane owns a bond.
template <class S, template <class> class Discounting>
struct ScenarioValue : Scenarios<S, Discounting> {
  using Scalar = S;
  static constexpr int kSums = 1;
  Sink<Element<S>> values;

  TENSORAD_INLINE void operator()(int64_t task, int64_t first, int /*count*/, Wide<S>* sums) const {
    const int64_t row = task / this->positions.scenarios;
    const HeldBonds<S> position(this->positions, row, first);
    auto own = this->under(row, task - (row * this->positions.scenarios), position.bonds);
    const Lanes<S> price = value_at(own.bonds, own.discounting, position.spread).value;
    sums[0] += convert<double>(highest(keep(position.held, position.units * price)));
  }

  TENSORAD_INLINE void finish(int64_t task, const double* totals) const {
    values.set(task, totals[0]);
  }
};

// The same mapping, for the gradients of each scenario's curve.
template <class S, template <class> class Discounting>
struct ByScenario : Scenarios<S, Discounting> {
  static constexpr int kMinBlocks = Discounting<S>::kByFlow ? 0 : 6;
  BookGradients<S, Discounting> gradients;

  template <class Bins>
  TENSORAD_INLINE void operator()(int64_t task, int64_t first, int /*count*/,
                                  const Bins& bins) const {
    const int64_t row = task / this->positions.scenarios;
    const int64_t scenario = task - (row * this->positions.scenarios);
    const Element<S> g = this->cotangent.row(row)[scenario];
    if (g == 0) return;
    const HeldBonds<S> position(this->positions, row, first);
    auto own = this->under(row, scenario, position.bonds);
    gradients.sweep(task, own, position.spread, BondWeight<Lanes<S>>{position.units * g},
                    position.held, bins);
  }

  TENSORAD_INLINE void finish(int64_t task, int bin, double total) const {
    gradients.curve.finish(task, bin, total);
  }
};

// A lane owns a bond and goes through the scenarios. A small book shares them out between `parts`
// rows of the launch, so that it still fills the device.
template <class S, template <class> class Discounting>
struct ByBond : Scenarios<S, Discounting> {
  using N = Lanes<S>;
  using T = Element<S>;
  BookGradients<S, Discounting, AddingSink<T>> by_flow;
  Sink<T> d_spreads, d_holdings;
  int64_t parts;
  int64_t first_part;  // of the partial sums; any before it is the equivalent flows'
  const BlendedDiscount* discounts;
  int cells;

  struct NoBins {
    TENSORAD_INLINE void add(int /*bin*/, double /*term*/) const {}
  };

  TENSORAD_INLINE void operator()(int64_t task, int64_t first, int /*count*/) const {
    const int64_t row = task / parts;
    const int64_t part = task - (row * parts);
    const int64_t out = (row * (first_part + parts)) + first_part + part;
    const HeldBonds<S> position(this->positions, row, first);
    const bool reaches_flows = Discounting<S>::kByFlow && (by_flow.d_times || by_flow.d_amounts);
    if (reaches_flows) {
      position.bonds.for_each_time([&](int64_t slot, const N& /*t*/) {
        if (by_flow.d_times) by_flow.d_times.row(out).clear(slot);
        if (by_flow.d_amounts) by_flow.d_amounts.row(out).clear(slot);
      });
    }
    const int64_t scenarios = this->positions.scenarios;
    const bool any_left = discounts == nullptr || discounts[row * cells].misses_some;
    Sum<S> value;
    Sum<S> slope;
    for (int64_t scenario = part; any_left && scenario < scenarios; scenario += parts) {
      const T g = this->cotangent.row(row)[scenario];
      if (g == 0 || this->skips((row * scenarios) + scenario)) continue;
      auto own = this->under(row, scenario, position.bonds);
      if (d_spreads || d_holdings) {
        const Valuation<N> price = value_at(own.bonds, own.discounting, position.spread);
        value.add(price.value * g);
        slope.add(price.slope * g);
      }
      if (reaches_flows) {
        by_flow.sweep(out, own, position.spread, BondWeight<N>{position.units * g}, position.held,
                      NoBins{});
      }
    }
    position.bonds.scatter(d_spreads, out, keep(position.held, position.units * slope.total()));
    position.bonds.scatter(d_holdings, out, position.holding_gradient(value.total()));
  }
};

int64_t scenario_parts(const Call& call) {
  constexpr int64_t kSlotsToFill = 1 << 22;
  constexpr int64_t kMaxParts = 512;
  const int64_t slots = call.extent[book::kFlowAxis] + call.extent[book::kBondAxis] + 1;
  const int64_t most = smaller(call.extent[book::kScenarioAxis], kMaxParts);
  return larger<int64_t>(smaller(kSlotsToFill / slots / call.batch, most), 1);
}

template <template <class> class Discounting>
struct Portfolio {
  template <class S>
  struct Value {
    static void launch(const Call& call) {
      Scenarios<S, Discounting> scenarios(call);
      scenarios.try_equivalent_flows(call, [](const auto& /*equivalent*/) {});
      sum_fixed<kWidth<S>>(call.context, scenarios.work(call),
                           ScenarioValue<S, Discounting>{scenarios, result_sink<S>(call, 0)});
    }
  };

  template <class S>
  struct Backward {
    using T = Element<S>;

    static void launch(const Call& call) {
      Scenarios<S, Discounting> scenarios(call);
      const int64_t parts = scenario_parts(call);
      const int64_t first_part = kDepth<S> == 0 && EquivalentValue<T>::suits(call) ? 1 : 0;
      const auto sums = [&](int input) { return PartialSums<T>(call, input, first_part + parts); };
      const PartialSums<T> by_bond[] = {sums(book::kTimes), sums(book::kAmounts),
                                        sums(book::kQuote), sums(book::kHoldings)};
      const auto& [times, amounts, spreads, holdings] = by_bond;
      ByBond<S, Discounting> kernel{scenarios,
                                    {},
                                    spreads.poisoned_sink(call),
                                    holdings.poisoned_sink(call),
                                    parts,
                                    first_part,
                                    nullptr,
                                    0};
      kernel.by_flow.d_times = {times.poisoned_sink(call)};
      kernel.by_flow.d_amounts = {amounts.poisoned_sink(call)};

      kernel.try_equivalent_flows(call, [&](const auto& equivalent) {
        if (!kernel.d_spreads && !kernel.d_holdings) return;
        const auto first_rows = [&](Sink<T> sink) {
          return Sink<T>{sink.data, sink.batch_stride * (first_part + parts)};
        };
        kernel.discounts = equivalent.write_bond_gradients(call, first_rows(kernel.d_spreads),
                                                           first_rows(kernel.d_holdings));
        kernel.cells = equivalent.cells();
      });
      write_curve_gradients(call, kernel);
      if (!times.sink() && !amounts.sink() && !spreads.sink() && !holdings.sink()) return;
      const Work book = kernel.positions.book.work(call);
      const int64_t cost = book.cost * divide_up(kernel.positions.scenarios, parts);
      for_each<kWidth<S>>(call.context, {book.rows * parts, book.items, cost}, kernel);
      for (const PartialSums<T>& gradient : by_bond) gradient.add_up(call);
    }

    static void write_curve_gradients(const Call& call, const Scenarios<S, Discounting>& all) {
      const int64_t knots = call.extent[book::kKnotAxis];
      const PartialSums<T> d_knots(call, book::kKnots, all.positions.scenarios);
      ByScenario<S, Discounting> kernel{all, {}};
      kernel.gradients.curve = {d_knots.sink(),
                                {result_sink<S>(call, book::kZeroRates).data, knots},
                                static_cast<int>(knots)};
      if (const int bins = kernel.gradients.curve.bins(); bins > 0) {
        sum_binned<kWidth<S>>(call.context, all.work(call), bins, kernel);
      }
      d_knots.add_up(call);
    }
  };

  static void run(const Call& call) { dispatch<Value, Backward>(call); }
};

}  // namespace

void bond_portfolio_value(const Call& call) { dispatch_on_curve<Portfolio>(call); }

}  // namespace tensorad::TENSORAD_TARGET
