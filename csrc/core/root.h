// The safeguarded solver behind spreads, yields and the bootstrap. Each lane solves its own row.
#pragma once

#include "core/lanes.h"

namespace tensorad::TENSORAD_TARGET {

// Mirrored by tensorad_torch.bonds.Status.
enum Status : uint8_t { kSolved, kInvalidInput, kNoSolution, kNotConverged };

// A sum of discounted flows at some rate.
template <class N>
struct Valuation {
  N value;
  N slope;  // by the rate
  N gross;  // the sum of the terms' sizes, which scales the rounding error
};

template <class V>
struct Root {
  V x;
  V inverse_slope;
  V status;
};

// Says when Newton's method has settled: its residual is at the rounding error, or the last one was
// a single step from there. So the slope, which gives the gradient, is as exact as the root.
template <class V, class Condition>
class Settling {
 public:
  TENSORAD_INLINE Condition observe(V residual, V gross) {
    using T = Element<V>;
    const Condition was_close = close_;
    close_ = abs(residual) <= gross * (sizeof(T) == 4 ? T(2e-5) : T(1e-9));
    return close_ && (was_close || abs(residual) <= gross * (2 * kEpsilon<T>));
  }

  [[nodiscard]] TENSORAD_INLINE Condition close() const { return close_; }

 private:
  Condition close_ = false;
};

// Solves evaluate(x).value = target from `x`, in the lanes that are `active`. Other lanes, and
// those that fail, get NaN. A whole team takes each step together.
//
// It takes Newton steps on the logarithm of the value. For flows of one sign that is convex, so the
// steps converge from anywhere. For mixed signs, a step that leaves a known bracket bisects it, and
// a step to where the value is not finite is halved.
template <class V, class Condition, class Evaluate>
TENSORAD_INLINE Root<V> find_root(Evaluate evaluate, V target, V x, Condition active) {
  using T = Element<V>;
  constexpr int kMaxSteps = 100;
  const V nan = kNaN<T>;

  Root<V> root{nan, nan, V(T(kNoSolution))};
  V above = nan;  // the latest points with the value above and below the target
  V below = nan;
  V last_good = nan;
  Settling<V, Condition> settling;
  for (int step = 0; step < kMaxSteps && team_any(active); ++step) {
    const Valuation<V> at = evaluate(x);
    const V residual = at.value - target;
    const Condition finite = is_finite(residual) && is_finite(at.slope);
    const Condition usable = finite && at.slope != V();
    if (step == 0) {
      root.status = select(active && !finite, V(T(kInvalidInput)), root.status);
      const Condition wrong_sign = abs(at.value) == at.gross && at.value * target <= V();
      active = active && finite && !wrong_sign;
    }

    const Condition solved = settling.observe(residual, at.gross) && active && usable;
    const V inverse_slope = 1 / at.slope;
    root.x = select(solved, x - (residual * inverse_slope), root.x);
    root.inverse_slope = select(solved, inverse_slope, root.inverse_slope);
    root.status = select(solved, V(T(kSolved)), root.status);
    active = active && !solved;

    above = select(usable && residual > V(), x, above);
    below = select(usable && residual < V(), x, below);
    last_good = select(usable, x, last_good);
    const V log_ratio = log(at.value / target);
    const V newton =
        x - (select(is_finite(log_ratio), log_ratio * at.value, residual) * inverse_slope);
    const Condition escapes = !settling.close() && (newton - above) * (newton - below) >= V();
    x = select(usable, select(escapes, (above + below) / 2, newton), (x + last_good) / 2);
  }
  root.status = select(active && is_finite(above + below), V(T(kNotConverged)), root.status);
  return root;
}

// The derivatives of a root, by the implicit function theorem: from the root and the inverse slope
// there, each step x -= residual(x) / slope makes one more order of derivative exact.
template <class N, class V, class Residual>
TENSORAD_INLINE N differentiate_root(Residual residual, V root, V inverse_slope) {
  N x = root;
  for (int order = 0; order < kDepth<N>; ++order) x -= residual(x) * inverse_slope;
  return x;
}

}  // namespace tensorad::TENSORAD_TARGET
