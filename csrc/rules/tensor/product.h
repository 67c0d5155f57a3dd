// The rule of the matrix product, a b^T + bias. Its derivatives are products too.
#pragma once

#include "rules/tensor/shaped.h"

namespace tensorad::tensor_rules {

template <class F>
struct ProductRule {
  using Tensor = typename F::Tensor;
  using V = Symbol<F>;

  static Rule<F> rule() { return {saves_the_other, vjp, jvp}; }

 private:
  static Tensor times(const Record<F>& call, const Tensor& a, const Tensor& b) {
    return F::call(*call.op, {a, b}, {}, call.shape)[0];
  }

  static Inputs<F> vjp(const Record<F>& call, const Outputs<F>& g, int needed) {
    constexpr int64_t kRows = 0b10;
    Inputs<F> found;
    if ((needed & 1) != 0) found[0] = times(call, g[0], F::transposed(call.inputs[1]));
    if ((needed & 2) != 0)
      found[1] = times(call, F::transposed(g[0]), F::transposed(call.inputs[0]));
    if ((needed & 4) != 0) found[2] = sum_over<F>(g[0], kRows);
    return found;
  }

  static Outputs<F> jvp(const Record<F>& call, const Inputs<F>& t) {
    V total;
    const auto add = [&](const V& term) { total = total.is(0) ? term : total + term; };
    if (t[0].defined()) add(times(call, t[0], call.inputs[1]));
    if (t[1].defined()) add(times(call, call.inputs[0], t[1]));
    if (t[2].defined())
      add(F::expand(t[2], {call.letter('b'), call.letter('m'), call.letter('o')}));
    return {total.tensor};
  }
};

}  // namespace tensorad::tensor_rules
