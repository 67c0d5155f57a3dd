// The CPU, CUDA and meta kernels of every op.
#include "rules/execute.h"

#include "rules/tensor/execute.h"
#include "torch/tensor/stack.h"

namespace tensorad::torch_frontend {

Operands<Tensor> run_kernel(const Op& op, Arguments<Tensor>& arguments,
                            const c10::OperatorHandle& /*handle*/, c10::DispatchKeySet /*keys*/) {
  return execute<Aten>(op, arguments, [](const Tensor& tensor) { return tensor.sizes(); });
}

Operands<Tensor> run_meta(const Op& op, Arguments<Tensor>& arguments,
                          const c10::OperatorHandle& /*handle*/, c10::DispatchKeySet /*keys*/) {
  const Shapes<c10::SymInt> shapes(op, arguments, Aten::sizes);
  const Dtype dtype = check_dtypes<Aten>(op, arguments);
  Operands<Tensor> results;
  for (const Slot& slot : op.results) {
    if (!is_computed(op, arguments, slot)) continue;
    results[slot.position] =
        Aten::empty(shapes.of(slot.operand), dtype_of(slot.operand, dtype), at::kMeta);
  }
  return results;
}

TensorResults run_tensor_kernel(const TensorOp& op, TensorArguments& arguments,
                                c10::DispatchKeySet /*keys*/) {
  const Request<Aten> request = arguments.request(op);
  const Dtype dtype = request.dtype();
  return execute(request, dtype, request.shape(), arguments.dropped());
}

TensorResults run_tensor_meta(const TensorOp& op, TensorArguments& arguments,
                              c10::DispatchKeySet /*keys*/) {
  const Request<Aten> request = arguments.request(op);
  const Dtype dtype = request.dtype();
  const Aten::Shape shape = request.shape();
  TensorResults results;
  for (int k = 0; k < std::ssize(op.outputs); ++k) {
    if (!op.computes(arguments.attributes, k)) continue;
    results[k] = Aten::empty(without_axes(request.output_shape(k, shape), arguments.dropped()),
                             dtype_of(op.outputs[k].role, dtype), at::kMeta);
  }
  return results;
}

}  // namespace tensorad::torch_frontend
