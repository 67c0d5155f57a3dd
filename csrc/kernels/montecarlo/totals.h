// From the paths' totals to each contract's estimate and its derivatives by the inputs.
#pragma once

#include "kernels/montecarlo/setup.h"

namespace tensorad::TENSORAD_TARGET {

// A lane owns one entry of a contract's Jacobian, or after those its value. An entry that moves the
// steps' coefficients is carried through them on a dual number.
template <class S, class Model>
struct Totals {
  using T = Element<S>;
  using Total = Double<S>;

  Setup<S, Model> setup;
  const double* totals;
  Sink<T> jacobian, values, errors;
  bool is_price;  // or else the totals are sums, and bin 0 counts a simulation's cotangents

  void launch(const Call& call) const {
    const int64_t cost = 16 * setup.binned_steps();
    for_each<1>(call.context, {call.batch, setup.parameters.entries() + 1, cost}, *this);
  }

  TENSORAD_INLINE void operator()(int64_t contract, int64_t entry, int /*count*/) const {
    const double samples = is_price ? static_cast<double>(setup.sampling.samples_of(contract)) : 1;
    const double factor = (is_finite(setup.terms[contract].reference) ? 1 : kNaN<double>) / samples;
    if (entry < setup.parameters.entries()) {
      const bool masked = !is_price && primal(total(contract, kCashBin)) == 0;
      jacobian.row(contract).set(entry, masked ? 0 : derivative(contract, entry, factor));
    } else if (values) {
      const double mean = primal(total(contract, kCashBin)) * factor;
      const double variance = (primal(total(contract, kSquareBin)) * factor) - (mean * mean);
      values.row(contract).set(0, mean);
      errors.row(contract).set(0, sqrt((variance < 0 ? 0 : variance) / (samples - 1)) *
                                      (samples > 1 ? 1 : kNaN<double>));
    }
  }

 private:
  [[nodiscard]] TENSORAD_INLINE Total total(int64_t contract, int64_t bin) const {
    return from_components<Total>(totals + (contract * setup.total_count()) +
                                  (bin * kComponents<S>));
  }

  [[nodiscard]] TENSORAD_INLINE double derivative(int64_t number, int64_t entry,
                                                  double factor) const {
    const Parameters<S>& parameters = setup.parameters;
    int input = 0;
    while (entry >= parameters.offset[input + 1]) ++input;
    if (!setup.wants(input)) return 0;
    using X = Dual<Total>;
    const Contract<X, S> contract{parameters, number, entry};
    const int index = static_cast<int>(entry - parameters.offset[input]);
    // The steps that the entry moves: a date or a point of the curve only those on either side.
    int first = 0;
    int end = (Setup<S, Model>::kInputsOfSteps >> input & 1) != 0 ? setup.binned_steps() : 0;
    if (input == mc::kTimes || input == mc::kInterest) {
      const int span = input == mc::kTimes ? parameters.substeps : 1;
      first = index * span;
      end = smaller(end, first + (2 * span));
    }
    Total sum = total(number, kFirstEntryBin + entry);
    for (int step = first; step < end; ++step) {
      X moved[Model::kCoefficients];
      setup.coefficients(contract, step, moved);
      TENSORAD_UNROLL
      for (int i = 0; i < Model::kCoefficients; ++i) {
        const Total& slope = moved[i].tangent[0];
        if (nonzero(slope)) sum += total(number, setup.step_bin(step) + i) * slope;
      }
    }
    // At a step of no length, the pathwise derivative by time is noise times infinity.
    const double result = highest(sum) * factor;
    const bool exists = is_finite(result) && setup.terms[number].is_smooth &&
                        setup.model.has_derivative(contract, input, setup.smoothing);
    return exists ? result : kNaN<double>;
  }
};

}  // namespace tensorad::TENSORAD_TARGET
