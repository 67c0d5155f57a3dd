// A portfolio's value and gradients in each scenario that its equivalent flows reach.
#pragma once

#include "kernels/bonds/equivalent_flows.h"

namespace tensorad::TENSORAD_TARGET {

// A lane owns a scenario, and works in float64.
template <class T>
struct ScenarioRates {
  using V = Lanes<double>;
  Source<T> rates;
  int64_t knots;

  struct OnCell {
    V rate, rise;

    [[nodiscard]] TENSORAD_INLINE V discount(const Cell& cell, int n) const {
      return exp((-rate * cell.time[n]) - (rise * cell.lever[n]));
    }

    [[nodiscard]] TENSORAD_INLINE Conditions<double> within_reach(const Cell& cell) const {
      const V slope = (rate * ((cell.end - cell.start) / 2)) + (rise * cell.lever_slope);
      return abs(slope) + (16 * abs(rise * cell.lever_bend)) <= kReach;
    }
  };

  [[nodiscard]] TENSORAD_INLINE OnCell on(const Cell& cell, int64_t row, int64_t first,
                                          int count) const {
    const auto at = [&](int knot) {
      return from_lanes<double>(
          [&](int i) { return i < count ? rates.row(row)[((first + i) * knots) + knot] : 0; });
    };
    const V lower = at(cell.lower);
    return {lower, at(cell.upper) - lower};
  }
};

// The portfolio's discount function, sum(g D) over the scenarios reached, as a polynomial on a
// cell.
struct BlendedDiscount {
  double coefficient[kNodes];
  bool misses_some;  // scenario with a cotangent
};

template <class T>
class EquivalentValue {
 public:
  // With fewer scenarios, pricing every flow in each is cheaper than gathering them.
  static bool suits(const Call& call) {
    constexpr int64_t kMaxKnots = 1024;
    const int64_t knots = call.extent[book::kKnotAxis];
    return call.options[book::kCompounding] == 0 && (call.wanted & book::kByFlowInputs) == 0 &&
           knots <= kMaxKnots && call.extent[book::kScenarioAxis] >= larger<int64_t>(8, knots / 2);
  }

  // Finds the scenarios within reach, and writes their values or their rates' gradients.
  EquivalentValue(const Call& call, const Positions<T>& positions, const Curves<T>& curves)
      : positions_(positions),
        cells_(call, positions),
        rates_{input_source<T>(call, book::kZeroRates), call.extent[book::kKnotAxis]},
        cotangent_(Source<T>::of(call.cotangents[0])),
        reached_(call.context.allocate<bool>(call.batch * positions.scenarios)) {
    const bool backward = call.mode == Mode::kBackward;
    for_each<kWidth<double>>(
        call.context, {call.batch, positions.scenarios, int64_t{cells_.count()} * kNodes},
        Revalue{*this, curves, backward ? Sink<T>() : result_sink<T>(call, 0),
                backward ? result_sink<T>(call, book::kZeroRates) : Sink<T>()});
  }

  // By batch entry and scenario.
  [[nodiscard]] const bool* reached() const { return reached_; }

  // Writes what the scenarios reached add to the gradients, and returns cells() discounts a row.
  [[nodiscard]] const BlendedDiscount* write_bond_gradients(const Call& call, Sink<T> d_spreads,
                                                            Sink<T> d_holdings) const {
    const int64_t tasks = call.batch * cells_.count();
    auto* discounts = call.context.allocate<BlendedDiscount>(tasks);
    sum_fixed<kWidth<double>>(call.context, {tasks, positions_.scenarios, kNodes},
                              Blend{*this, discounts});
    for_each<kWidth<T>>(call.context, positions_.book.work(call),
                        BondGradients{*this, discounts, d_spreads, d_holdings});
    return discounts;
  }

  [[nodiscard]] int cells() const { return cells_.count(); }

  struct Revalue;
  struct Blend;
  struct BondGradients;

 private:
  Positions<T> positions_;
  Cells<T> cells_;
  ScenarioRates<T> rates_;
  Source<T> cotangent_;
  bool* reached_;
};

// What it writes for a scenario out of reach is overwritten later.
template <class T>
struct EquivalentValue<T>::Revalue {
  using V = Lanes<double>;
  EquivalentValue flows;
  Curves<T> curves;
  Sink<T> values, d_rates;

  TENSORAD_INLINE void operator()(int64_t row, int64_t first, int count) const {
    const int64_t knots = flows.rates_.knots;
    const auto gradient = [&](int i) { return d_rates.row(row).data + ((first + i) * knots); };
    for (int i = 0; d_rates && i < count; ++i) {
      for (int64_t k = 0; k < knots; ++k) gradient(i)[k] = 0;
    }
    Conditions<double> reached = flows.cells_.usable(row);
    V value{};
    for (int c = 0; c < flows.cells_.count() - 1; ++c) {
      const Cell& cell = flows.cells_.row(row)[c];
      if (!cell.occupied) continue;
      const auto curve = flows.rates_.on(cell, row, first, count);
      reached = reached && curve.within_reach(cell);
      V by_both{};
      V by_upper{};
      TENSORAD_UNROLL
      for (int n = 0; n < kNodes; ++n) {
        const V pv = cell.amount[n] * curve.discount(cell, n);
        value += pv;
        by_both -= pv * cell.time[n];
        by_upper -= pv * cell.lever[n];
      }
      for (int i = 0; d_rates && i < count; ++i) {
        const double g = flows.cotangent_.row(row)[first + i];
        if (g == 0) continue;
        gradient(i)[cell.lower] += static_cast<T>(g * lane(by_both - by_upper, i));
        gradient(i)[cell.upper] += static_cast<T>(g * lane(by_upper, i));
      }
    }
    for (int i = 0; i < count; ++i) {
      flows.reached_[(row * flows.positions_.scenarios) + first + i] =
          lane(reached, i) && curves.scenario(first + i).is_valid(row);
      if (values) values.row(row).set(first + i, lane(value, i));
    }
  }
};

// A row of the launch is a cell. The last sum counts the scenarios that are left out.
template <class T>
struct EquivalentValue<T>::Blend {
  using Scalar = double;
  using V = Lanes<double>;
  static constexpr int kSums = kNodes + 1;
  EquivalentValue flows;
  BlendedDiscount* discounts;

  TENSORAD_INLINE void operator()(int64_t task, int64_t first, int count, V* sums) const {
    const int64_t row = task / flows.cells_.count();
    const bool* reached = flows.reached_ + (row * flows.positions_.scenarios) + first;
    const auto cotangents = [&](bool of_reached) {
      return from_lanes<double>([&](int i) {
        return i < count && reached[i] == of_reached ? flows.cotangent_.row(row)[first + i] : 0;
      });
    };
    sums[kNodes] += abs(cotangents(false));
    const Cell& cell = flows.cells_.row(0)[task];
    if (!cell.occupied || !flows.cells_.usable(row)) return;
    const V g = cotangents(true);
    const auto curve = flows.rates_.on(cell, row, first, count);
    TENSORAD_UNROLL
    for (int n = 0; n < kNodes; ++n) sums[n] += keep(g != V(), g * curve.discount(cell, n));
  }

  TENSORAD_INLINE void finish(int64_t task, const double* at_nodes) const {
    const Cell& cell = flows.cells_.row(0)[task];
    BlendedDiscount discount{{}, at_nodes[kNodes] != 0};
    if (cell.occupied && flows.cells_.usable(task / flows.cells_.count())) {
      TENSORAD_UNROLL
      for (int n = 0; n < kNodes; ++n) {
        for_each_chebyshev(cell.x[n], at_nodes[n], [&](int p, double term) {
          discount.coefficient[p] += chebyshev_norm(p) * term;
        });
      }
    }
    discounts[task] = discount;
  }
};

// A lane owns a bond, and prices it on the blended discount function.
template <class T>
struct EquivalentValue<T>::BondGradients {
  using V = Lanes<T>;
  EquivalentValue flows;
  const BlendedDiscount* discounts;
  Sink<T> d_spreads, d_holdings;

  TENSORAD_INLINE void operator()(int64_t row, int64_t first, int /*count*/) const {
    const HeldBonds<T> own(flows.positions_, row, first);
    Sum<T> value;
    Sum<T> slope;
    if (flows.cells_.usable(row)) {
      int cell[kWidth<T>] = {};
      own.bonds.for_each_flow([&](int64_t /*position*/, V t, V amount) {
        const V pv = amount * exp(-own.spread * t) * discount(row, t, cell);
        value.add(pv);
        slope.add(-pv * t);
      });
    }
    const V scale = one_or_nan<T>(own.sound());
    own.bonds.scatter(d_spreads, row, keep(own.held, own.units * slope.total() * scale));
    own.bonds.scatter(d_holdings, row, own.holding_gradient(value.total() * scale));
  }

  // Each lane walks from its last cell to that of its time.
  TENSORAD_INLINE V discount(int64_t row, V t, int* index) const {
    const Cell* cells = flows.cells_.row(row);
    const int count = flows.cells_.count();
    const double* coefficients[kWidth<T>];
    Wide<T> x;
    for (int i = 0; i < kWidth<T>; ++i) {
      const double time = lane(t, i);
      int& c = index[i];
      while (c > 0 && time < cells[c].start) --c;
      while (c < count - 2 && time >= cells[c].end) ++c;
      set_lane(x, i, (time - cells[c].centre) * cells[c].inverse_radius);
      coefficients[i] = discounts[(row * count) + c].coefficient;
    }
    Wide<T> sum{};
    for_each_chebyshev(x, Wide<T>(1), [&](int p, Wide<T> polynomial) {
      Wide<T> coefficient;
      for (int i = 0; i < kWidth<T>; ++i) set_lane(coefficient, i, coefficients[i][p]);
      sum += coefficient * polynomial;
    });
    return convert<T>(sum);
  }
};

}  // namespace tensorad::TENSORAD_TARGET
