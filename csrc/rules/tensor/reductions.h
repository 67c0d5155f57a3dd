// The rules of the reductions that are more than a sum, and of the scan.
#pragma once

#include "rules/tensor/rule.h"

namespace tensorad::tensor_rules {

// A reduction whose slope is a formula of the element and the result.
template <class F, class Slope>
struct SlopeRule {
  using V = Symbol<F>;

  static V sloped(const Record<F>& call, const V& factor) {
    return V::template apply<Slope>({factor, call.inputs[0], call.outputs[0]},
                                    {.parameter = call.attributes.parameter});
  }

  // Equal extremes share the derivative.
  static V shared(const Record<F>& call, const V& whole) {
    if constexpr (std::same_as<Slope, formulas::ExtremeSlope>) {
      return whole / V::template apply<Slope, kSummed>({1.0, call.inputs[0], call.outputs[0]},
                                                       {.axes = call.attributes.axes});
    } else {
      return whole;
    }
  }

  static Rule<F> rule() {
    return {
        always<1 | kFirstOutput>,
        [](const Record<F>& call, const Outputs<F>& g, int /*needed*/) {
          return Inputs<F>{sloped(call, shared(call, g[0])).tensor};
        },
        [](const Record<F>& call, const Inputs<F>& t) {
          return Outputs<F>{
              shared(call, sum_over<F>(sloped(call, t[0]).tensor, call.attributes.axes)).tensor};
        }};
  }
};

template <class F>
Rule<F> indexed_extreme_rule() {
  return {always<2 * kFirstOutput>,
          [](const Record<F>& call, const Outputs<F>& g, int /*needed*/) {
            if (call.attributes.axes == 0) return Inputs<F>{g[0]};
            return Inputs<F>{F::scatter(g[0], call.outputs[1], call.only_axis(), call.shape)};
          },
          [](const Record<F>& call, const Inputs<F>& t) {
            return Outputs<F>{call.attributes.axes == 0
                                  ? t[0]
                                  : F::gather(t[0], call.outputs[1], call.only_axis())};
          }};
}

// The variance is a sum of squared errors from the mean, and is stationary in that mean.
template <class F>
struct MomentsRule {
  using Tensor = typename F::Tensor;
  using V = Symbol<F>;

  static Tensor sloped(const Record<F>& call, const Tensor& factor) {
    const Attributes attributes{call.attributes.axes, 1, 1, 0, 0, call.attributes.correction};
    return F::call(op_of<formulas::SquaredError, kBackward>(),
                   {factor, call.inputs[0], call.outputs[1]}, attributes)[0];
  }

  static Tensor through_root(const Record<F>& call, const Tensor& x) {
    if (call.attributes.mode == 0) return x;
    const V deviation = call.outputs[0];
    const V is_flat = deviation == V();
    return select(is_flat, V(), V(x) / select(is_flat, V(1.0), deviation * 2.0)).tensor;
  }

  static Inputs<F> vjp(const Record<F>& call, const Outputs<F>& g, int /*needed*/) {
    V total;
    if (g[0].defined()) total = sloped(call, through_root(call, g[0]));
    if (!g[1].defined()) return {total.tensor};
    const Attributes mean{call.attributes.axes, 1, 1};
    return {(total +
             F::call(op_of<formulas::Copy, kBackward>(), {F::expand(g[1], call.shape)}, mean)[0])
                .tensor};
  }

  static Outputs<F> jvp(const Record<F>& call, const Inputs<F>& t) {
    const int64_t axes = call.attributes.axes;
    return {through_root(call, sum_over<F>(sloped(call, t[0]), axes)), sum_over<F>(t[0], axes, 1)};
  }

  // The input and its mean, and the result only if it is a deviation.
  static int saves(const Attributes& attributes, int /*needed*/) {
    return 1 | (2 * kFirstOutput) | (attributes.mode == 0 ? 0 : kFirstOutput);
  }

  static Rule<F> rule() { return {saves, vjp, jvp, nullptr, -1, 3}; }
};

template <class F>
Rule<F> scan_rule() {
  return {always<0>,
          [](const Record<F>& call, const Outputs<F>& g, int /*needed*/) {
            const Attributes reversed{call.attributes.axes, call.attributes.mode == 0 ? 1 : 0};
            return Inputs<F>{F::call(*call.op, {g[0]}, reversed)[0]};
          },
          [](const Record<F>& call, const Inputs<F>& t) {
            return F::call(*call.op, t, call.attributes);
          }};
}

}  // namespace tensorad::tensor_rules
