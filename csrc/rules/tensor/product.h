// The rule of the matrix product, a b^T + bias. Its derivatives are products too.
#pragma once

#include "rules/tensor/shaped.h"

namespace tensorad::tensor_rules {

template <class F>
struct ProductRule {
  using Tensor = typename F::Tensor;

  static Rule<F> rule() { return {saves_the_other, vjp, jvp}; }

 private:
  static Inputs<F> vjp(const Record<F>& call, const Outputs<F>& g, int needed) {
    constexpr int64_t kRows = 0b10;
    Inputs<F> found;
    if ((needed & 1) != 0) found[0] = times_transposed<F>(g[0], F::transposed(call.inputs[1]));
    if ((needed & 2) != 0)
      found[1] = times_transposed<F>(F::transposed(g[0]), F::transposed(call.inputs[0]));
    if ((needed & 4) != 0) found[2] = sum_over<F>(g[0], kRows);
    return found;
  }

  static Outputs<F> jvp(const Record<F>& call, const Inputs<F>& t) {
    Tensor total;
    const auto add = [&](const Tensor& term) { total = sum_of_present<F>(total, term); };
    if (t[0].defined()) add(times_transposed<F>(t[0], call.inputs[1]));
    if (t[1].defined()) add(times_transposed<F>(call.inputs[0], t[1]));
    if (t[2].defined())
      add(F::expand(t[2], {call.letter('b'), call.letter('m'), call.letter('o')}));
    return {total};
  }
};

}  // namespace tensorad::tensor_rules
