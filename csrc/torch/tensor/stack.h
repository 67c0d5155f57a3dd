// Between the dispatcher's stack and a tensor op's arguments and results.
#pragma once

#include "rules/tensor/request.h"
#include "torch/aten.h"
#include "torch/stack.h"

namespace tensorad::torch_frontend {

struct TensorArguments {
  std::array<Tensor, kMaxInputs> inputs;
  Attributes attributes;
  c10::SymDimVector sizes;  // of a shaped op's letters; those that it is given are read
  int64_t drops_axes = 0;

  // The axes that the results lack. Kernels and rules see them, with size 1.
  [[nodiscard]] int64_t dropped() const { return drops_axes != 0 ? attributes.axes : 0; }
  [[nodiscard]] Request<Aten> request(const TensorOp& op) const {
    return {op, inputs, attributes, sizes};
  }
};
using TensorResults = std::array<Tensor, kMaxOutputs>;

// Calls an op through the dispatcher: from the top, or from `keys` on.
TensorResults call_tensor_op(const TensorOp& op, const TensorArguments& arguments,
                             std::optional<c10::DispatchKeySet> keys = std::nullopt);

using TensorHandler = TensorResults(const TensorOp& op, TensorArguments& arguments,
                                    c10::DispatchKeySet keys);
TensorHandler run_tensor_kernel;
TensorHandler run_tensor_meta;
TensorHandler run_tensor_autograd;
TensorHandler run_tensor_parts;

}  // namespace tensorad::torch_frontend
