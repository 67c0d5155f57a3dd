// The rules of the products with structured matrices, and of the triangular solve.
#pragma once

#include "kernels/tensor/modes.h"
#include "rules/tensor/shaped.h"

namespace tensorad::tensor_rules {

// A product, its transpose and the outer product at the matrix's entries are the three derivatives
// of one trilinear form. A sparse matrix's rows and columns are inputs 2 and 3.
template <class F, bool kIsSparse>
struct StructuredRules {
  using Tensor = typename F::Tensor;

  static Rule<F> of_product() { return {saves, product_vjp, jvp}; }
  static Rule<F> of_outer() { return {saves, outer_vjp, jvp}; }

 private:
  static constexpr const char* kProduct = kIsSparse ? "_sparse_product" : "_patterned_product";
  static constexpr const char* kOuter = kIsSparse ? "_sparse_outer" : "_patterned_outer";

  static int saves(const Attributes& attributes, int needed) {
    return saves_the_other(attributes, needed) | (kIsSparse ? 12 : 0);
  }

  static Tensor run(const Record<F>& call, std::string_view name, const Tensor& a,
                    const Tensor& b) {
    return alike(call, name, {a, b, call.inputs[2], call.inputs[3]}, call.attributes)[0];
  }

  static Record<F> transposed(Record<F> call) {
    std::swap(call.inputs[2], call.inputs[3]);
    if (kIsSparse) std::swap(call.shape[kLetters.find('l')], call.shape[kLetters.find('m')]);
    call.attributes.mode ^= modes::kTransposed;
    return call;
  }

  static Inputs<F> product_vjp(const Record<F>& call, const Outputs<F>& g, int needed) {
    return {(needed & 1) != 0 ? run(call, kOuter, g[0], call.inputs[1]) : Tensor(),
            (needed & 2) != 0 ? run(transposed(call), kProduct, call.inputs[0], g[0]) : Tensor()};
  }

  static Inputs<F> outer_vjp(const Record<F>& call, const Outputs<F>& g, int needed) {
    return {(needed & 1) != 0 ? run(call, kProduct, g[0], call.inputs[1]) : Tensor(),
            (needed & 2) != 0 ? run(transposed(call), kProduct, g[0], call.inputs[0]) : Tensor()};
  }

  static Outputs<F> jvp(const Record<F>& call, const Inputs<F>& t) {
    const std::string& name = call.op->name;
    return {sum_of_present<F>(t[0].defined() ? run(call, name, t[0], call.inputs[1]) : Tensor(),
                              t[1].defined() ? run(call, name, call.inputs[0], t[1]) : Tensor())};
  }
};

// From a x = b, dx = a^-1 (db - da x), where only the entries that are read count in da.
template <class F>
struct SolveRule {
  using Tensor = typename F::Tensor;
  using V = Symbol<F>;

  static Rule<F> rule() { return {saves, vjp, jvp}; }

 private:
  static int saves(const Attributes& /*attributes*/, int needed) {
    return (needed & 1) != 0 ? 1 + kFirstOutput : 1;
  }

  static Tensor entries_read(const Record<F>& call, const Tensor& square) {
    const int64_t mode = call.attributes.mode;
    const Tensor is_lower = F::is_lower(call.letter('m'), call.letter('m'),
                                        (mode & modes::kUnitDiagonal) != 0 ? -1 : 0, square);
    return select(V((mode & modes::kUpper) != 0 ? F::transposed(is_lower) : is_lower), V(square),
                  V())
        .tensor;
  }

  static Inputs<F> vjp(const Record<F>& call, const Outputs<F>& g, int needed) {
    const Tensor by_b = F::call(*call.op, {F::transposed(call.inputs[0]), g[0]},
                                {.mode = call.attributes.mode ^ modes::kUpper})[0];
    if ((needed & 1) == 0) return {Tensor(), by_b};
    return {entries_read(call, times_transposed<F>((-V(by_b)).tensor, call.outputs[0])),
            (needed & 2) != 0 ? by_b : Tensor()};
  }

  static Outputs<F> jvp(const Record<F>& call, const Inputs<F>& t) {
    V side = t[1];
    if (t[0].defined())
      side = side - times_transposed<F>(entries_read(call, t[0]), F::transposed(call.outputs[0]));
    return F::call(*call.op, {call.inputs[0], side.tensor}, call.attributes);
  }
};

}  // namespace tensorad::tensor_rules
