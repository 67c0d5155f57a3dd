// A call's real inputs, and the time steps that follow from them.
#pragma once

#include "core/launch.h"
#include "kernels/montecarlo/operands.h"

namespace tensorad::TENSORAD_TARGET {

template <class S>
struct Parameters {
  Source<S> inputs[kMaxOperands];
  int64_t offset[kMaxOperands + 1];  // of each input's entries in the Jacobian
  int dates, steps, substeps;

  explicit Parameters(const Call& call)
      : dates(static_cast<int>(call.options[mc::kDates])),
        steps(static_cast<int>(call.options[mc::kSteps])),
        substeps(steps / dates) {
    for (int i = 0; i <= kMaxOperands; ++i) offset[i] = call.jacobian_offset[i];
    for (int i = 0; i < kMaxOperands; ++i) {
      if (size(i) > 0) inputs[i] = input_source<S>(call, i);
    }
  }

  // 0 if the input is absent.
  [[nodiscard]] TENSORAD_HOST_INLINE int64_t size(int input) const {
    return offset[input + 1] - offset[input];
  }
  [[nodiscard]] TENSORAD_HOST_INLINE int64_t entries() const { return offset[kMaxOperands]; }

  // How many dates have passed when a step ends on one; 0 if it ends between dates.
  [[nodiscard]] TENSORAD_INLINE int point_after(int step) const {
    if (substeps == 1) return step + 1;
    return (step + 1) % substeps == 0 ? (step + 1) / substeps : 0;
  }
};

// One contract's parameters as float64 numbers of type X. If X is one level deeper than S, that
// level is the derivative by the Jacobian's entry `seeded`.
template <class X, class S>
struct Contract {
  const Parameters<S>& all;
  int64_t number;
  int64_t seeded = -1;

  TENSORAD_INLINE X operator()(int input, int64_t index = 0) const {
    const S value = all.inputs[input].row(number)[index];
    if constexpr (kDepth<X> == kDepth<S>) {
      return value;
    } else {
      return X::variable(value, has(input) && all.offset[input] + index == seeded ? 0 : -1);
    }
  }

  [[nodiscard]] TENSORAD_INLINE double value(int input, int64_t index = 0) const {
    return primal(all.inputs[input].row(number)[index]);
  }

  [[nodiscard]] TENSORAD_INLINE bool has(int input) const { return all.size(input) > 0; }

  // Whether rule(element, index) holds for this team member's share of an input.
  template <class Rule>
  [[nodiscard]] TENSORAD_INLINE bool holds(int input, Rule rule) const {
    bool good = true;
    for (int64_t i = team_rank(0); i < all.size(input); i += kTeamThreads) {
      good = rule(value(input, i), i) && good;  // in this order, the loads overlap
    }
    return good;
  }

  [[nodiscard]] TENSORAD_INLINE bool at_least(int input, double bound) const {
    return holds(input, [&](double x, int64_t /*index*/) { return x >= bound; });
  }

  [[nodiscard]] TENSORAD_INLINE bool positive(int input) const {
    return holds(input, [](double x, int64_t /*index*/) { return x > 0; });
  }

  [[nodiscard]] TENSORAD_INLINE bool rises(int input) const {
    return holds(input, [&](double x, int64_t i) { return i == 0 || x > value(input, i - 1); });
  }

  // The time after `step` steps. The last date is the maturity itself. mc/_simulation.py reads a
  // curve at the same times.
  [[nodiscard]] TENSORAD_INLINE X time(int step) const {
    if (!has(mc::kTimes)) return (*this)(mc::kMaturity) * (static_cast<double>(step) / all.steps);
    const int substeps = all.substeps;
    const auto of_date = [&](int date) {
      if (date == 0) return X();
      return date < all.dates ? (*this)(mc::kTimes, date - 1) : (*this)(mc::kMaturity);
    };
    const X start = of_date(step / substeps);
    const double share = static_cast<double>(step % substeps) / substeps;
    return start + ((of_date((step / substeps) + 1) - start) * share);
  }

  [[nodiscard]] TENSORAD_INLINE X length(int step) const {
    if (has(mc::kTimes)) return time(step + 1) - time(step);
    return (*this)(mc::kMaturity) * (1.0 / all.steps);
  }

  // The integral of the short rate over a step.
  [[nodiscard]] TENSORAD_INLINE X interest(int step) const {
    const X flat = (*this)(mc::kRate)*length(step);
    if (!has(mc::kInterest)) return flat;
    return flat + (*this)(mc::kInterest, step) -
           (step > 0 ? (*this)(mc::kInterest, step - 1) : X());
  }

  // Whether this member's share of the times is positive, rises, and ends at the maturity.
  [[nodiscard]] TENSORAD_INLINE bool has_sound_times() const {
    const double maturity = value(mc::kMaturity);
    return maturity >= 0 && rises(mc::kTimes) && holds(mc::kTimes, [&](double t, int64_t i) {
             return (t > 0 || (t == 0 && maturity == 0)) &&
                    (i + 1 < all.dates ? t <= maturity : abs(t - maturity) <= 1e-4 * maturity);
           });
  }
};

}  // namespace tensorad::TENSORAD_TARGET
