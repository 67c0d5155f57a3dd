// The rules of the shaped ops. Each is linear in each input, and its transpose is an op too.
#pragma once

#include "rules/tensor/rule.h"

namespace tensorad::tensor_rules {

// Another shaped op, with this call's sizes.
template <class F>
Outputs<F> alike(const Record<F>& call, std::string_view name, const Inputs<F>& inputs,
                 const Attributes& attributes) {
  return F::call(find_tensor_op(name), inputs, attributes, call.shape);
}

// Of two factors, each one's gradient needs the other.
inline int saves_the_other(const Attributes& /*attributes*/, int needed) {
  return ((needed & 1) << 1) | ((needed & 2) >> 1);
}

template <class F>
typename F::Tensor sum_of_present(const typename F::Tensor& a, const typename F::Tensor& b) {
  if (!a.defined() || !b.defined()) return a.defined() ? a : b;
  return (Symbol<F>(a) + Symbol<F>(b)).tensor;
}

// a b^T, for batches of matrices.
template <class F>
typename F::Tensor times_transposed(const typename F::Tensor& a, const typename F::Tensor& b) {
  static const TensorOp& product = find_tensor_op("_product");
  return F::call(product, {a, b}, {})[0];
}

// Correlation and its two gradients are the three derivatives of one trilinear form.
template <class F, bool kOfImages>
struct CorrelationRules {
  using Tensor = typename F::Tensor;

  static Rule<F> of_value() { return {saves_the_other, vjp, jvp}; }
  static Rule<F> of_gradients() {
    return {always<7>, gradients_vjp, gradients_jvp, nullptr, -1, 3};
  }

 private:
  static constexpr const char* kValueOp = kOfImages ? "_correlate_images" : "_correlate";
  static constexpr const char* kGradientsOp =
      kOfImages ? "_correlate_images_backward" : "_correlate_backward";

  static Tensor sum(const Tensor& a, const Tensor& b) { return sum_of_present<F>(a, b); }

  // The change of the result, from those of the input and the weight. Any may be absent.
  static Tensor change(const Record<F>& call, const Tensor& x, const Tensor& weight,
                       const Tensor& dx, const Tensor& dweight) {
    const auto term = [&](const Tensor& a, const Tensor& b) {
      return alike(call, kValueOp, {a, b}, call.attributes)[0];
    };
    // Along lines, an absent weight is a constant.
    return sum(dx.defined() && (weight.defined() || !kOfImages) ? term(dx, weight) : Tensor(),
               dweight.defined() && x.defined() ? term(x, dweight) : Tensor());
  }

  static Outputs<F> gradients(const Record<F>& call, const Inputs<F>& inputs, int64_t wanted) {
    Attributes attributes = call.attributes;
    attributes.wanted = wanted;
    return (wanted & 3) == 0 ? Outputs<F>() : alike(call, kGradientsOp, inputs, attributes);
  }

  // The gradients, if the input and the weight were these changes to them.
  static Outputs<F> crossed(const Record<F>& call, const Tensor& dx, const Tensor& dweight,
                            int64_t wanted) {
    return gradients(call, {call.inputs[0], dx, dweight},
                     wanted & ((dweight.defined() ? 1 : 0) | (dx.defined() ? 2 : 0)));
  }

  static Inputs<F> vjp(const Record<F>& call, const Outputs<F>& g, int needed) {
    constexpr int64_t kBatchAndOutputs = kOfImages ? 0b10011 : 0b1001;
    const Outputs<F> found = gradients(call, {g[0], call.inputs[0], call.inputs[1]}, needed & 3);
    return {found[0], found[1], (needed & 4) != 0 ? sum_over<F>(g[0], kBatchAndOutputs) : Tensor()};
  }

  static Outputs<F> jvp(const Record<F>& call, const Inputs<F>& t) {
    typename F::Shape shape;
    for (const char letter : call.op->outputs[0].letters) shape.push_back(call.letter(letter));
    return {sum(change(call, call.inputs[0], call.inputs[1], t[0], t[1]),
                t[2].defined() ? F::expand(t[2], shape) : Tensor())};
  }

  static Inputs<F> gradients_vjp(const Record<F>& call, const Outputs<F>& g, int needed) {
    const Outputs<F> found = crossed(call, g[0], g[1], needed >> 1);
    return {(needed & 1) != 0 ? change(call, call.inputs[1], call.inputs[2], g[0], g[1]) : Tensor(),
            found[0], found[1]};
  }

  static Outputs<F> gradients_jvp(const Record<F>& call, const Inputs<F>& t) {
    const int64_t wanted = call.attributes.wanted;
    const Outputs<F> own =
        gradients(call, {t[0], call.inputs[1], call.inputs[2]}, t[0].defined() ? wanted : 0);
    const Outputs<F> others = crossed(call, t[1], t[2], wanted);
    return {sum(own[0], others[0]), sum(own[1], others[1])};
  }
};

template <class F>
Outputs<F> own_jvp(const Record<F>& call, const Inputs<F>& t) {
  return F::call(*call.op, {t[0], call.inputs[1]}, call.attributes, call.shape);
}

// Values that were moved along a row from the places in output 1.
template <class F>
Rule<F> selection_rule() {
  return {always<2 * kFirstOutput>,
          [](const Record<F>& call, const Outputs<F>& g, int /*needed*/) {
            if (call.op->takes(Field::kStride))  // windows may overlap
              return Inputs<F>{
                  alike(call, "_max_pool_backward", {g[0], call.outputs[1]}, call.attributes)[0]};
            return Inputs<F>{
                F::scatter(g[0], call.outputs[1], 0, {call.letter('b'), call.letter('l')})};
          },
          [](const Record<F>& call, const Inputs<F>& t) {
            return t[0].defined() ? Outputs<F>{F::gather(t[0], call.outputs[1], 0)} : Outputs<F>();
          }};
}

template <class F>
Rule<F> unpooling_rule() {
  return {always<2>,
          [](const Record<F>& call, const Outputs<F>& g, int /*needed*/) {
            return Inputs<F>{F::gather(g[0], call.inputs[1], 0)};
          },
          own_jvp<F>};
}

template <class F>
Outputs<F> rows_without_padding(const Record<F>& call, const typename F::Tensor& table) {
  return alike(call, "_embedding", {table, call.inputs[1]},
               {.mode = 1, .padding = call.attributes.padding});
}

template <class F>
Rule<F> embedding_rule() {
  return {
      always<2>,
      [](const Record<F>& call, const Outputs<F>& g, int /*needed*/) {
        return Inputs<F>{
            alike(call, "_embedding_backward", {g[0], call.inputs[1]}, call.attributes)[0]};
      },
      [](const Record<F>& call, const Inputs<F>& t) { return rows_without_padding(call, t[0]); }};
}

template <class F>
Rule<F> embedding_backward_rule() {
  return {always<2>,
          [](const Record<F>& call, const Outputs<F>& g, int /*needed*/) {
            return Inputs<F>{rows_without_padding(call, g[0])[0]};
          },
          own_jvp<F>};
}

}  // namespace tensorad::tensor_rules
