// All that a user's payoff reads of its path and contract, and all that it hands back. Each port
// takes an index, which is 0 where there is only one. The path's weight is applied here.
#pragma once

#include "kernels/montecarlo/state.h"

namespace tensorad::TENSORAD_TARGET {

template <class S, class Model>
struct Ports {
  using N = Lanes<S>;
  using V = Values<S>;
  using T = Element<S>;
  static constexpr int kTerms = Setup<S, Model>::kFirstOfPayoff + mc::kTerms;
  static constexpr int kSchedules = Setup<S, Model>::kFirstOfPayoff + mc::kSchedules;

  const Setup<S, Model>& setup;
  const Team& team;
  int64_t contract;
  const N* log_spots;
  N* by_log_spots;
  N* tape;  // [dates, taped] for each lane
  int taped;
  T reference = setup.terms[contract].reference;
  Source<S> schedules = settled_row(kSchedules);
  int dates = setup.parameters.dates;

  int point = 0;  // the dates that have passed
  N interest{};
  V weight{}, cash{};
  N by_interests{}, by_maturities{};

  // The short loops set these, and the compiler folds them.
  bool is_binary = false;   // the log spots are to base 2; their cotangents are not
  bool weighs_loop = true;  // or else the loop weighs the log spots' and the interest's cotangents

  // Only even_steps.h has these: `point` as a real number, and the sum of the draws so far.
  T steps_taken = 0;
  V draws{};
  N by_means{}, by_deviations{};

  [[nodiscard]] TENSORAD_INLINE N term(int k) const {
    return dense(setup.parameters.inputs[kTerms].row(contract), k);
  }
  [[nodiscard]] TENSORAD_INLINE N schedule(int k) const { return dense(schedules, on_date(k)); }
  [[nodiscard]] TENSORAD_INLINE N restore(int k) const { return on_tape(k); }
  [[nodiscard]] TENSORAD_INLINE N count(int /*only*/) const { return N(steps_taken); }
  [[nodiscard]] TENSORAD_INLINE N share(int /*only*/) const { return N(share_of_life()); }
  [[nodiscard]] TENSORAD_INLINE N walk(int /*only*/) const { return N(draws); }

  // All lanes have the same interest.
  [[nodiscard]] TENSORAD_INLINE N discount(int /*only*/) const {
    if constexpr (kTeamThreads == 1 && kDepth<S> == 0) {
      return exp(-lane(interest, 0));
    } else {
      return quick_exp(-interest);
    }
  }

  [[nodiscard]] TENSORAD_INLINE N spot(int a) const {
    if constexpr (Model::kHasAssets) {
      return growth(a) *
             read_only(&setup.model.assets[(contract * setup.model.count) + a].reference);
    } else {
      return growth(0) * reference;
    }
  }

  [[nodiscard]] TENSORAD_INLINE N time(int /*only*/) const {
    if (is_given_time()) return input(mc::kTimes, point - 1);
    const N maturity = input(mc::kMaturity, 0);
    return point == dates ? maturity : maturity * static_cast<T>(point) / N(static_cast<T>(dates));
  }

  TENSORAD_INLINE void pay(int /*only*/, const N& x) { cash = primal(weighted(x)); }
  TENSORAD_INLINE void save(int k, const N& x) const { on_tape(k) = x; }
  TENSORAD_INLINE void by_log_spot(int a, const N& x) { by_log_spots[a] += for_loop(x); }
  TENSORAD_INLINE void by_interest(int /*only*/, const N& x) { by_interests += for_loop(x); }
  TENSORAD_INLINE void by_maturity(int /*only*/, const N& x) { by_maturities += weighted(x); }
  TENSORAD_INLINE void by_mean(int /*only*/, const N& x) { by_means += weighted(x); }
  TENSORAD_INLINE void by_deviation(int /*only*/, const N& x) { by_deviations += weighted(x); }

  TENSORAD_INLINE void by_term(int k, const N& x) const {
    setup.add_entry(team, kTerms, weighted(x), k);
  }

  TENSORAD_INLINE void by_schedule(int k, const N& x) const {
    setup.add(team, setup.entry_bin(kSchedules) + on_date(k), weighted(x));
  }

  TENSORAD_INLINE void by_time(int /*only*/, const N& x) {
    if (is_given_time()) {
      setup.add_entry(team, mc::kTimes, weighted(x), point - 1);
    } else {
      by_maturity(0, x * share_of_life());
    }
  }

  [[nodiscard]] TENSORAD_INLINE N weighted(const N& x) const {
    return keep(weight != V(), x * weight);
  }

  [[nodiscard]] TENSORAD_INLINE N growth(int a) const {
    if constexpr (kDepth<S> == 0) {
      if (is_binary) return quick_exp2(log_spots[a]);
    }
    return quick_exp(log_spots[a]);
  }

  [[nodiscard]] TENSORAD_INLINE N for_loop(const N& x) const {
    return weighs_loop ? weighted(x) : x;
  }

  [[nodiscard]] TENSORAD_INLINE N input(int position, int64_t index) const {
    return splat(setup.parameters.inputs[position].row(contract)[index]);
  }

  TENSORAD_INLINE static N dense(const Source<S>& row, int index) {
    if constexpr (kDepth<S> == 0) {
      return read_only(row.data + index);
    } else {
      return splat(row[index]);
    }
  }

  [[nodiscard]] TENSORAD_INLINE Source<S> settled_row(int position) const {
    Source<S> row = setup.parameters.inputs[position].row(contract);
    if constexpr (kDepth<S> == 0) row.data = opaque(row.data);
    return row;
  }

  [[nodiscard]] TENSORAD_INLINE int on_date(int k) const { return (k * dates) + point - 1; }

  [[nodiscard]] TENSORAD_INLINE N& on_tape(int k) const {
    const int first = (point - 1) * taped;  // the op has checked that it fits
    return (tape + (int64_t{first} * kTeamThreads))[int64_t{k} * kTeamThreads];
  }

  // The last date is the maturity itself.
  [[nodiscard]] TENSORAD_INLINE bool is_given_time() const {
    return setup.parameters.size(mc::kTimes) > 0 && point < dates;
  }

  [[nodiscard]] TENSORAD_INLINE T share_of_life() const {
    return static_cast<T>(point) / static_cast<T>(dates);
  }
};

}  // namespace tensorad::TENSORAD_TARGET
