// A whole tensor, or a constant, as a number type. A formula that runs on it calls the ops that it
// is made of, and so has derivatives of every order.
//
// A front end F has
//   Tensor with defined(), Size, Shape (a vector of Size)
//   call(op, inputs, attributes)       through everything that watches ops; a shaped op also
//                                      takes a Shape, with the size of each letter
//   dtype(x), rounded(number, dtype), known(size)   known is an optional integer
//   cast(x, dtype), expand(x, shape), reshape(x, shape), without_leading(x, count), transposed(x)
//   scalar(number or Size, like)       a 0-d tensor of like's dtype and device
//   both(a, b), either(a, b), differs(indices, integer)      bools
//   is_lower(rows, columns, lead, like)   bools, true where column <= row + lead
//   is_position(indices, size, axis), gather(x, indices, axis), scatter(x, indices, axis, shape)
#pragma once

#include <string>

#include "kernels/tensor/row_programs.h"
#include "kernels/tensor/table.h"

namespace tensorad::tensor_rules {
template <class F>
struct Symbol;
}

template <class F>
struct tensorad::portable::ElementOf<tensorad::tensor_rules::Symbol<F>> {
  using type = double;
};

namespace tensorad::tensor_rules {

namespace formulas = portable::tensor;

template <class F>
using Inputs = std::array<typename F::Tensor, kMaxInputs>;
template <class F>
using Outputs = std::array<typename F::Tensor, kMaxOutputs>;

enum Variant : uint8_t { kValue, kBackward, kSummed };

template <class Formula, Variant kVariant = kValue>
const TensorOp& op_of() {
  constexpr std::array kSuffixes{"", "_backward", "_sum"};
  static const TensorOp& op =
      find_tensor_op(std::string("_") + Formula::kName + kSuffixes[kVariant]);
  return op;
}

template <class F>
struct Symbol {
  using Tensor = typename F::Tensor;

  Tensor tensor;
  double constant = 0;  // if there is no tensor
  Tensor like;          // for bools: a tensor whose dtype a choice between constants takes

  Symbol() = default;
  Symbol(double constant) : constant(constant) {}
  Symbol(Tensor tensor, double constant = 0, Tensor like = {})
      : tensor(std::move(tensor)), constant(constant), like(std::move(like)) {}

  template <class Formula, Variant kVariant = kValue>
  static Symbol apply(const std::array<Symbol, Formula::kInputs>& x, Attributes attributes = {}) {
    Inputs<F> inputs;
    Tensor first;
    for (int i = 0; i < Formula::kInputs; ++i) {
      inputs[i] = x[i].tensor;
      attributes.constants[i] = x[i].constant;
      if (!first.defined()) first = x[i].tensor;
    }
    if (!first.defined()) return Formula::value(attributes.constants.data(), attributes.parameter);
    return {F::call(op_of<Formula, kVariant>(), inputs, attributes)[0], 0,
            Formula::kResult == Role::kFlag ? first : Tensor()};
  }

  [[nodiscard]] Tensor as_tensor(const Tensor& model) const {
    return tensor.defined() ? tensor : F::scalar(constant, model);
  }

  using In = const Symbol&;
  friend Symbol operator+(In a, In b) { return apply<formulas::Add>({a, b}, {.parameter = 1}); }
  friend Symbol operator-(In a, In b) { return apply<formulas::Add>({a, b}, {.parameter = -1}); }
  friend Symbol operator*(In a, In b) {
    if (a.is(1) || b.is(1)) return a.is(1) ? b : a;
    return apply<formulas::Mul>({a, b});
  }
  friend Symbol operator/(In a, In b) { return apply<formulas::Div>({a, b}); }
  friend Symbol operator-(In a) { return apply<formulas::Neg>({a}); }
  friend Symbol operator==(In a, In b) { return apply<formulas::Equal>({a, b}); }
  friend Symbol operator<(In a, In b) { return apply<formulas::Less>({a, b}); }
  friend Symbol operator<=(In a, In b) { return apply<formulas::LessEqual>({a, b}); }
  friend Symbol operator>(In a, In b) { return b < a; }
  friend Symbol operator>=(In a, In b) { return b <= a; }
  friend Symbol operator&&(In a, In b) {
    if (a.is(0) || b.is(1)) return a;
    return b.is(0) || a.is(1) ? b : Symbol(F::both(a.tensor, b.tensor), 0, a.like);
  }
  friend Symbol operator||(In a, In b) {
    if (a.is(1) || b.is(0)) return a;
    return b.is(1) || a.is(0) ? b : Symbol(F::either(a.tensor, b.tensor), 0, a.like);
  }

  friend Symbol abs(In x) { return apply<formulas::Abs>({x}); }
  friend Symbol exp(In x) { return apply<formulas::Exp>({x}); }
  friend Symbol log(In x) { return apply<formulas::Log>({x}); }
  friend Symbol sqrt(In x) { return apply<formulas::Sqrt>({x}); }
  friend Symbol sin(In x) { return apply<formulas::Sin>({x}); }
  friend Symbol cos(In x) { return apply<formulas::Cos>({x}); }
  friend Symbol sigmoid(In x) { return apply<formulas::Sigmoid>({x}); }
  friend Symbol softplus(In x) { return apply<formulas::Softplus>({x}); }
  friend Symbol normal_cdf(In x) { return apply<formulas::NormalCdf>({x}); }
  friend Symbol power(In a, In b) { return apply<formulas::Pow>({a, b}); }
  friend Symbol is_set(In flag) { return flag; }
  // Only a constant is known to hold everywhere.
  friend bool all(In condition) { return condition.is(1); }

  friend Symbol select(In condition, In yes, In no) {
    if (!condition.tensor.defined()) return condition.is(0) ? no : yes;
    return apply<formulas::Where>(
        {condition, yes, yes.tensor.defined() ? no : no.as_tensor(condition.like)});
  }

  [[nodiscard]] bool is(double number) const { return !tensor.defined() && constant == number; }
};

}  // namespace tensorad::tensor_rules
