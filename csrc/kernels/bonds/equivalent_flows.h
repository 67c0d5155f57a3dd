// Replaces all of a portfolio's flows by a few hundred that are worth the same on any ordinary
// curve, so that scenarios cost flows + scenarios and not their product.
//
// With continuous compounding, the value is sum(w D(t)), where w = units amount exp(-spread t)
// knows nothing of the curve and D = exp(-z(t) t) nothing of the bonds. Time is cut into cells that
// hold no knot. On each, with x from -1 to 1, z t = c + a T_1(x) + b T_2(x) in Chebyshev
// polynomials, so D is entire and equals its interpolant at kNodes points to within
//   4 exp(8.04 |a| + 128 |b| - c) / (15 * 16^(kNodes - 1))      (Bernstein's ellipse of radius 16).
// While |a| + 16 |b| <= kReach that is below 3e-16 of D. The interpolant is linear in D's values at
// the nodes, so each node takes a share of every flow: the shares follow from sum(w T_p(x)).
#pragma once

#include "kernels/bonds/curve.h"
#include "kernels/bonds/positions.h"

namespace tensorad::TENSORAD_TARGET {

inline constexpr int kNodes = 20;
inline constexpr double kReach = 2;

// Calls visit(p, T_p(x)) for each degree.
template <class V, class Visit>
TENSORAD_INLINE void for_each_chebyshev(V x, V factor, Visit visit) {
  const V twice = x + x;
  V before = factor * x;  // T_-1 = T_1
  V now = factor;
  TENSORAD_UNROLL
  for (int p = 0; p < kNodes; ++p) {
    visit(p, now);
    const V next = (twice * now) - before;
    before = now;
    now = next;
  }
}

// The interpolant's coefficient p is this times sum(f(x_n) T_p(x_n)).
TENSORAD_INLINE double chebyshev_norm(int p) { return (p == 0 ? 1.0 : 2.0) / kNodes; }

// On a cell, z(t) t = z[lower] t + (z[upper] - z[lower]) lever(t).
struct Cell {
  double start, end;  // it holds the times in [start, end)
  double centre, inverse_radius;
  int lower, upper;
  double lever_slope, lever_bend;  // the lever's coefficients of T_1 and T_2
  double x[kNodes], time[kNodes], lever[kNodes];
  double amount[kNodes];  // of the equivalent flows
  bool occupied;
};

// The last cell stands for all that the others cannot: flows before 0 or past the horizon, and bad
// bonds that are held. If it is occupied, no scenario may use the equivalent flows.
template <class T>
class Cells {
 public:
  static constexpr int kCuts = 6;

  // Cuts besides the knots, which keep the cells narrow. The last is the horizon, in years.
  TENSORAD_INLINE static double cut(int i) {
    constexpr double kYears[kCuts] = {10, 20, 30, 50, 75, 110};
    return kYears[i];
  }

  Cells(const Call& call, const Positions<T>& positions)
      : count_(static_cast<int>(call.extent[book::kKnotAxis]) + kCuts + 1),
        cells_(call.context.allocate<Cell>(call.batch * count_)) {
    const auto interpolation = static_cast<Interpolation>(call.options[book::kInterpolation]);
    for_each<1>(call.context, {call.batch, count_, kNodes},
                Divide{*this, input_source<T>(call, book::kKnots), interpolation});
    const Work book = positions.book.work(call);
    sum_fixed<kWidth<T>>(call.context, {call.batch * count_, book.items, book.cost / 4},
                         Gather{*this, positions});
  }

  [[nodiscard]] TENSORAD_HOST_INLINE int count() const { return count_; }
  [[nodiscard]] TENSORAD_INLINE Cell* row(int64_t row) const { return cells_ + (row * count_); }
  [[nodiscard]] TENSORAD_INLINE bool usable(int64_t r) const {
    return !row(r)[count_ - 1].occupied;
  }

  struct Divide;
  struct Gather;

 private:
  int count_;
  Cell* cells_;
};

// A lane owns a cell, and merges knots and cuts as far as its own.
template <class T>
struct Cells<T>::Divide {
  Cells cells;
  Source<T> knots;
  Interpolation interpolation;

  TENSORAD_INLINE void operator()(int64_t row, int64_t index, int /*count*/) const {
    const Source<T> knot = knots.row(row);
    const int knot_count = cells.count() - kCuts - 1;
    const double horizon = cut(kCuts - 1);
    Cell& cell = with_padding_set(cells.row(row)[index]);
    if (index == cells.count() - 1) {
      cell.start = 0;
      cell.end = horizon;
      return;
    }
    int segment = 0;
    double start = 0;
    double end = 0;
    for (int i = 0, k = 0; i <= index; ++i) {
      segment = k;
      start = end;
      const bool at_knot = k < knot_count && (i - k == kCuts || knot[k] <= cut(i - k));
      end = at_knot ? smaller<double>(knot[k++], horizon) : cut(i - k);
    }
    if (interpolation == kLogDiscount) segment = smaller(segment, knot_count - 1);
    const auto shape =
        make_segment<double>(knot, Source<double>(), knot_count, segment, interpolation);
    const auto lever = [&](double t) { return t * shape.at(t, interpolation).blend; };

    const double radius = (end - start) / 2;
    cell.start = start;
    cell.end = end;
    cell.centre = start + radius;
    cell.inverse_radius = 1 / radius;
    cell.lower = larger(segment - 1, 0);
    cell.upper = smaller(segment, knot_count - 1);
    cell.lever_slope = (lever(end) - lever(start)) / 2;
    cell.lever_bend = (lever(end) + lever(start) - (2 * lever(cell.centre))) / 4;
    for (int n = 0; n < kNodes; ++n) {
      const double x = std::cos(kPi * (n + 0.5) / kNodes);
      const double t = start + radius + (radius * x);
      cell.x[n] = x;
      cell.time[n] = t;
      cell.lever[n] = lever(t);
    }
  }
};

// A row of the launch is a cell, and a lane owns a bond. It reads every time, which needs no order
// among the flows, but only its own cell's amounts. The last sum counts the flows.
template <class T>
struct Cells<T>::Gather {
  using Scalar = T;
  using V = Lanes<T>;
  static constexpr int kSums = kNodes + 1;

  Cells cells;
  Positions<T> positions;

  TENSORAD_INLINE void operator()(int64_t task, int64_t first, int /*count*/, Wide<T>* sums) const {
    const int64_t row = task / cells.count();
    const bool is_last = task - (row * cells.count()) == cells.count() - 1;
    const Cell& cell = cells.row(0)[task];
    const V start = static_cast<T>(cell.start);
    const V end = static_cast<T>(cell.end);
    if (!(cell.start < cell.end)) return;
    const HeldBonds<T> own(positions, row, first);
    if (is_last) {
      V strays = keep(own.held && !own.sound(), V(1));
      own.bonds.for_each_time(
          [&](int64_t, V t) { strays += keep(!(t >= start && t < end), V(1)); });
      sums[kNodes] += convert<double>(strays);
      return;
    }
    const double centre = cell.centre;
    const double inverse_radius = cell.inverse_radius;
    own.bonds.for_each_time([&](int64_t position, V t) {
      const Conditions<T> inside = t >= start && t < end;
      if (!any(inside)) return;
      const V worth = own.units * own.bonds.amounts.load_dense(position) * exp(-own.spread * t);
      const Wide<T> x = (convert<double>(select(inside, t, start)) - centre) * inverse_radius;
      for_each_chebyshev(x, convert<double>(keep(inside && own.held, worth)),
                         [&](int p, Wide<T> term) { sums[p] += term; });
      sums[kNodes] += convert<double>(keep(inside, V(1)));
    });
  }

  TENSORAD_INLINE void finish(int64_t task, const double* moments) const {
    Cell& cell = cells.row(0)[task];
    cell.occupied = moments[kNodes] != 0;
    if (task % cells.count() == cells.count() - 1) return;
    for (int n = 0; n < kNodes; ++n) {
      double amount = 0;
      for_each_chebyshev(cell.x[n], 1.0, [&](int p, double value) {
        amount += chebyshev_norm(p) * moments[p] * value;
      });
      cell.amount[n] = amount;
    }
  }
};

}  // namespace tensorad::TENSORAD_TARGET
