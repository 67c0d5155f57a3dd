// The rules of the matrix products. Their derivatives are products too.
#pragma once

#include "kernels/tensor/modes.h"
#include "rules/tensor/shaped.h"

namespace tensorad::tensor_rules {

// f(a b^T + bias), for an activation f.
template <class F>
struct ProductRule {
  using Tensor = typename F::Tensor;

  static Rule<F> rule() { return {saves, vjp, jvp}; }

  // By a, b and the bias, from the cotangent of the sums.
  static Inputs<F> gradients(const Tensor& g, const Tensor& a, const Tensor& b, int needed) {
    constexpr int64_t kRows = 0b10;
    Inputs<F> found;
    if ((needed & 1) != 0) found[0] = times_transposed<F>(g, F::transposed(b));
    if ((needed & 2) != 0) found[1] = times_transposed<F>(F::transposed(g), F::transposed(a));
    if ((needed & 4) != 0) found[2] = sum_over<F>(g, kRows);
    return found;
  }

 private:
  static int saves(const Attributes& attributes, int needed) {
    if (attributes.mode > modes::kRelu) return 7;
    return saves_the_other(attributes, needed) | (attributes.mode != 0 ? kFirstOutput : 0);
  }

  // x times the activation's slope. A GELU's needs the sums, which are found again.
  static Tensor sloped(const Record<F>& call, const Tensor& x) {
    const int64_t mode = call.attributes.mode;
    if (mode == 0) return x;
    if (mode == modes::kRelu)
      return F::call(op_of<formulas::Relu, kBackward>(), {x, call.outputs[0]}, {.wanted = 1})[0];
    const TensorOp& slope = mode == modes::kGelu ? op_of<formulas::Gelu, kBackward>()
                                                 : op_of<formulas::TanhGelu, kBackward>();
    return F::call(slope, {x, F::call(*call.op, call.inputs, {})[0]}, {.wanted = 1})[0];
  }

  static Inputs<F> vjp(const Record<F>& call, const Outputs<F>& g, int needed) {
    return gradients(sloped(call, g[0]), call.inputs[0], call.inputs[1], needed);
  }

  static Outputs<F> jvp(const Record<F>& call, const Inputs<F>& t) {
    Tensor total;
    const auto add = [&](const Tensor& term) { total = sum_of_present<F>(total, term); };
    if (t[0].defined()) add(times_transposed<F>(t[0], call.inputs[1]));
    if (t[1].defined()) add(times_transposed<F>(call.inputs[0], t[1]));
    if (t[2].defined())
      add(F::expand(t[2], {call.letter('b'), call.letter('m'), call.letter('o')}));
    return {sloped(call, total)};
  }
};

// layer_norm(a) b^T + bias. The norm is not saved, so the gradient by b finds it again.
template <class F>
struct NormalisedProductRule {
  using Tensor = typename F::Tensor;

  static Rule<F> rule() { return {always<0b11011>, vjp, nullptr, parts}; }

 private:
  enum Input : uint8_t { kA, kB, kBias, kNormWeight, kNormBias };

  static Tensor batch_of(const Record<F>& call, const Tensor& x, char rows, char columns) {
    return F::reshape(x, {1, call.letter(rows), call.letter(columns)});
  }

  static Tensor normalised(const Record<F>& call) {
    const auto& x = call.inputs;
    const Tensor rows = F::call(op_of<formulas::LayerNorm>(), {x[kA], x[kNormWeight], x[kNormBias]},
                                {.axes = 1, .parameter = call.attributes.parameter})[0];
    return batch_of(call, rows, 'm', 'k');
  }

  static Outputs<F> parts(const Record<F>& call) {
    static const TensorOp& product = find_tensor_op("_product");
    const Tensor& bias = call.inputs[kBias];
    const Inputs<F> inputs{normalised(call), batch_of(call, call.inputs[kB], 'o', 'k'),
                           bias.defined() ? F::reshape(bias, {1, 1, call.letter('o')}) : bias};
    return {F::without_leading(F::call(product, inputs, {})[0], 1)};
  }

  static Inputs<F> vjp(const Record<F>& call, const Outputs<F>& g, int needed) {
    const auto& x = call.inputs;
    const int of_norm = (needed & 1) | (needed >> kNormWeight << 1);
    const int of_product = (needed & 0b110) | (of_norm != 0 ? 1 : 0);
    const Inputs<F> by_product = ProductRule<F>::gradients(
        batch_of(call, g[0], 'm', 'o'), (needed >> kB & 1) != 0 ? normalised(call) : Tensor(),
        batch_of(call, x[kB], 'o', 'k'), of_product);
    const auto fitted = [](const Tensor& own, int extra) {
      return own.defined() ? F::without_leading(own, extra) : own;
    };
    Outputs<F> by_norm;
    if (of_norm != 0) {
      by_norm = F::call(op_of<formulas::LayerNorm, kBackward>(),
                        {fitted(by_product[0], 1), x[kA], x[kNormWeight]},
                        {.axes = 1, .wanted = of_norm, .parameter = call.attributes.parameter});
    }
    return {by_norm[0], fitted(by_product[1], 1), fitted(by_product[2], 2), fitted(by_norm[1], 1),
            fitted(by_norm[2], 1)};
  }
};

}  // namespace tensorad::tensor_rules
