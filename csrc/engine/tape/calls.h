// Calls of the kernels' ops, which the tape records by the rules of csrc/rules.
#pragma once

#include <tensorad/engine/registry.h>

#include "kernels/tensor/table.h"
#include "rules/op.h"

namespace tensorad::engine::detail {

using Inputs = std::array<Tensor, kMaxInputs>;
using Outputs = std::array<Tensor, kMaxOutputs>;

// `letters` has the sizes that a shaped op is given. The results lack the axes in `dropped`.
Outputs call(const TensorOp& op, const Inputs& inputs, const Attributes& attributes = {},
             const Shape& letters = {}, int64_t dropped = 0);
bool is_differentiable(const TensorOp& op);

// The results are by position.
Operands<Tensor> call(const Op& op, Arguments<Tensor> arguments);
const Op& find_pricing_op(std::string_view name);

// A name as a template's argument, so that each op is looked up once.
template <size_t kSize>
struct OpName {
  char text[kSize];
  constexpr OpName(const char (&given)[kSize]) { std::copy_n(given, kSize, text); }
};

template <OpName kName>
const TensorOp& tensor_op() {
  static const TensorOp& op = find_tensor_op(kName.text);
  return op;
}

template <OpName kName>
const Op& pricing_op() {
  static const Op& op = find_pricing_op(kName.text);
  return op;
}

// Sizes for these letters, in turn.
inline Shape letters(std::string_view names, const Shape& sizes) {
  Shape all{1, 1, 1, 1, 1, 1, 1, 1, 1, 1};
  for (size_t i = 0; i < names.size(); ++i) all[kLetters.find(names[i])] = sizes[i];
  return all;
}

}  // namespace tensorad::engine::detail
