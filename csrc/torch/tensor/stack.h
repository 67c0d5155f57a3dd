// Between the dispatcher's stack and a tensor op's arguments and results.
#pragma once

#include "kernels/tensor/table.h"
#include "torch/stack.h"

namespace tensorad::torch_frontend {

struct TensorArguments {
  std::array<Tensor, kMaxInputs> inputs;
  Attributes attributes;
  c10::SymDimVector sizes;  // of a shaped op's letters; those that it is given are read
  int64_t drops_axes = 0;

  // The axes that the results lack. Kernels and rules see them, with size 1.
  [[nodiscard]] int64_t dropped() const { return drops_axes != 0 ? attributes.axes : 0; }
};
using TensorResults = std::array<Tensor, kMaxOutputs>;

// Calls an op through the dispatcher: from the top, or from `keys` on.
TensorResults call_tensor_op(const TensorOp& op, const TensorArguments& arguments,
                             std::optional<c10::DispatchKeySet> keys = std::nullopt);

// The shape that the inputs broadcast to, or the sizes of a shaped op's letters. It checks them.
c10::SymDimVector call_shape(const TensorOp& op, const TensorArguments& arguments);
// That of an operand in such a call, with size 1 along `collapsed`.
c10::SymDimVector operand_shape(const TensorOperand& operand, const c10::SymDimVector& shape,
                                int64_t collapsed);
c10::SymDimVector without_axes(c10::SymIntArrayRef shape, int64_t axes);

// The dtype of the op's data, after checking that of every input.
Dtype call_dtype(const TensorOp& op, const TensorArguments& arguments);
std::optional<Dtype> dtype_from(at::ScalarType type);
at::ScalarType scalar_type_of(Dtype dtype);

using TensorHandler = TensorResults(const TensorOp& op, TensorArguments& arguments,
                                    c10::DispatchKeySet keys);
TensorHandler run_tensor_kernel;
TensorHandler run_tensor_meta;
TensorHandler run_tensor_autograd;
TensorHandler run_tensor_parts;

}  // namespace tensorad::torch_frontend
