// A running sum whose error does not grow with its length.
#pragma once

#include "core/lanes.h"

namespace tensorad::TENSORAD_TARGET::tensor {

// Float32 terms are added in float64. Float64 terms have no wider type, so what each addition
// rounds off is found exactly, by Knuth's two-sum, and added at the end.
template <class T>
class LongSum {
 public:
  TENSORAD_INLINE void add(const Wide<T>& term) {
    const Wide<T> next = sum_ + term;
    if constexpr (kCompensates) {
      const Wide<T> taken = next - sum_;
      lost_ += (sum_ - (next - taken)) + (term - taken);
    }
    sum_ = next;
  }

  // An infinite sum leaves NaN in `lost_`.
  [[nodiscard]] TENSORAD_INLINE Wide<T> total() const {
    if constexpr (kCompensates) {
      return sum_ + keep(is_finite(lost_), lost_);
    } else {
      return sum_;
    }
  }

 private:
  static constexpr bool kCompensates = std::same_as<T, double>;
  struct Nothing {};

  Wide<T> sum_{};
  [[no_unique_address]] std::conditional_t<kCompensates, Wide<T>, Nothing> lost_{};
};

}  // namespace tensorad::TENSORAD_TARGET::tensor
