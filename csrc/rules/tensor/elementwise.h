// The rules of a formula's three ops: its value, its sum and its gradients.
#pragma once

#include "rules/tensor/rule.h"

namespace tensorad::tensor_rules {

template <class F, class Formula>
struct FormulaRules {
  using Tensor = typename F::Tensor;
  using V = Symbol<F>;
  using Slope = formulas::Slope;
  static constexpr int kCount = Formula::kInputs;

  static Rule<F> of_value() {
    if constexpr (Formula::kSlope == Slope::kNone) {
      return {.differentiable = 0};
    } else if constexpr (Formula::kSlope == Slope::kOfParts) {
      return {.parts = value_by_parts};
    } else {
      return {saves, vjp, jvp};
    }
  }

  static Rule<F> of_sum() {
    if constexpr (Formula::kSlope == Slope::kOfParts) {
      return {.parts = sum_by_parts};
    } else if constexpr (std::same_as<Formula, formulas::Copy>) {
      return {saves, vjp, [](const Record<F>& call, const Inputs<F>& t) {
                return F::call(*call.op, t, call.attributes);
              }};
    } else {
      return {saves, vjp, nullptr, sum_by_parts};
    }
  }

  static Rule<F> of_gradients() { return {.parts = gradients_by_parts}; }

 private:
  static int saves(const Attributes& /*attributes*/, int needed) {
    if (Formula::kSlope == Slope::kOfResult) return kFirstOutput;
    int mask = 0;
    for (int i = 0; i < kCount && Formula::kSlope != Slope::kLinear; ++i)
      mask |= (needed >> i & 1) != 0 ? Formula::reads(i) : 0;
    return mask;
  }

  // `g` has the call's shape. Each gradient is summed over its axes in `summed`.
  static Outputs<F> gradients(const Record<F>& call, const Tensor& g, int needed, int64_t summed) {
    Attributes attributes = call.attributes;
    attributes.wanted = needed;
    attributes.summed = summed;
    if constexpr (Formula::kSlope == Slope::kLinear) {
      Outputs<F> found;
      if (attributes.wants(0)) found[0] = sum_over<F>(g, attributes.summed_axes(0));
      if (attributes.wants(1))
        found[1] = (V(sum_over<F>(g, attributes.summed_axes(1))) * attributes.parameter).tensor;
      return found;
    } else {
      if (std::same_as<Formula, formulas::Copy> && attributes.mode == 0) return {g};
      Inputs<F> inputs{g};
      for (int i = 0; i < kCount; ++i) inputs[i + 1] = call.inputs[i];
      if (Formula::kSlope == Slope::kOfResult) inputs[1] = call.outputs[0];
      return F::call(op_of<Formula, kBackward>(), inputs, attributes);
    }
  }

  static Inputs<F> vjp(const Record<F>& call, const Outputs<F>& grads, int needed) {
    const Tensor g = call.attributes.axes == 0 ? grads[0] : F::expand(grads[0], call.shape);
    const Outputs<F> found = gradients(call, g, needed, call.broadcast);
    Inputs<F> result;
    for (int i = 0; i < kCount; ++i) result[i] = call.fitted(i, found[i]);
    return result;
  }

  // The Jacobians are diagonal, so each is its own transpose.
  static Outputs<F> jvp(const Record<F>& call, const Inputs<F>& tangents) {
    V total;
    for (int i = 0; i < kCount; ++i) {
      if (!tangents[i].defined()) continue;
      const V own = gradients(call, F::expand(tangents[i], call.shape), 1 << i, 0)[i];
      total = total.is(0) ? own : total + own;
    }
    return {total.tensor};
  }

  // The formula's inputs, which are the call's from `first` on.
  static std::array<V, kCount> symbols(const Record<F>& call, int first) {
    std::array<V, kCount> x;
    for (int i = 0; i < kCount; ++i) {
      x[i] = widened(call, first + i, call.attributes.constants[i]);
      if (Formula::kCompares && !x[i].tensor.defined())
        x[i].constant = F::rounded(x[i].constant, F::dtype(first_tensor(call)));
    }
    return x;
  }

  static const Tensor& first_tensor(const Record<F>& call) {
    int i = 0;
    while (!call.inputs[i].defined()) ++i;
    return call.inputs[i];
  }

  static Outputs<F> value_by_parts(const Record<F>& call) {
    const V value = Formula::value(symbols(call, 0).data(), V(call.attributes.parameter));
    const Tensor& like = first_tensor(call);
    return {F::cast(F::expand(value.as_tensor(like), call.shape), F::dtype(like))};
  }

  static Outputs<F> sum_by_parts(const Record<F>& call) {
    const Tensor values = V::template apply<Formula>(symbols(call, 0)).tensor;
    return {F::cast(sum_over<F>(values, call.attributes.axes, call.attributes.mode),
                    F::dtype(first_tensor(call)))};
  }

  static Outputs<F> gradients_by_parts(const Record<F>& call) {
    const Attributes& attributes = call.attributes;
    const Tensor like = widened(call, 0, 0).tensor;
    V g = like;
    if (attributes.mode != 0)
      g = g / formulas::rectified(count_of(call, attributes.axes, like) - attributes.correction);
    const auto x = symbols(call, 1);
    Outputs<F> found;
    for (int i = 0; i < kCount; ++i) {
      if (!attributes.wants(i)) continue;
      const Tensor own = Formula::gradient(i, g, x.data(), V(attributes.parameter)).as_tensor(like);
      found[i] = F::cast(sum_over<F>(F::expand(own, call.shape), attributes.summed_axes(i)),
                         F::dtype(call.inputs[0]));
    }
    return found;
  }
};

}  // namespace tensorad::tensor_rules
