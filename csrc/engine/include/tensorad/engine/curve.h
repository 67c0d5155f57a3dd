// Zero curves, as tad.Curve.
#pragma once

#include <tensorad/engine/tensor.h>

namespace tensorad::engine {

enum class Interpolation : uint8_t { kLinearZero, kLogDiscount };

// It follows its tensors, so an optimiser's steps are seen. Bad values in them give NaN.
class Curve {
 public:
  // The rates compound continuously, and are [knots] or [scenarios, knots].
  Curve(Tensor times, Tensor zero_rates, Interpolation interpolation = Interpolation::kLinearZero);
  // The curve, with a knot at each tenor, on which every par bond is worth par.
  static Curve from_par_yields(const Tensor& tenors, const Tensor& par_yields,
                               int64_t frequency = 2,
                               Interpolation interpolation = Interpolation::kLinearZero);

  [[nodiscard]] const Tensor& times() const { return times_; }
  [[nodiscard]] const Tensor& zero_rates() const { return zero_rates_; }
  [[nodiscard]] Interpolation interpolation() const { return interpolation_; }

  // Each has the shape of the scenarios, and then that of the times.
  [[nodiscard]] Tensor zero_rate(const Numeric& t) const;
  [[nodiscard]] Tensor discount(const Numeric& t) const;
  [[nodiscard]] Tensor forward_rate(const Numeric& t1, const Numeric& t2) const;

 private:
  Tensor times_, zero_rates_;
  Interpolation interpolation_;
};

// Why a solver's row is NaN.
enum class Status : uint8_t { kSolved, kInvalidInput, kNoSolution, kNotConverged };

// A backward pass ignores the incoming gradient of a row that failed.
struct Solved {
  Tensor values;
  Tensor status;  // int32
};

}  // namespace tensorad::engine
