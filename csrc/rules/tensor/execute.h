// Runs a tensor op for any front end: check, guard, allocate, launch.
#pragma once

#include "rules/tensor/request.h"

namespace tensorad {

template <class L>
Array array_of(const typename L::Tensor& tensor, Dtype dtype) {
  Array array{{L::data(tensor), 0, dtype}};
  const int64_t rank = tensor.dim();
  for (int64_t axis = 0; axis < rank; ++axis) {
    const int64_t dim = rank - 1 - axis;
    array.strides[axis] = tensor.size(dim) == 1 ? 0 : tensor.stride(dim);
  }
  return array;
}

// `shape` is the request's, and the results lack the axes in `dropped`. No stride may be negative.
template <class L>
std::array<typename L::Tensor, kMaxOutputs> execute(const Request<L>& request, Dtype dtype,
                                                    const typename L::Shape& shape,
                                                    int64_t dropped) {
  const TensorOp& op = request.op;
  const auto device = request.device();
  typename L::Launch launch(device);
  TensorCall call{launch.context(/*is_interruptible=*/false), op.formula, dtype,
                  request.attributes};
  const bool is_shaped = op.is_shaped();
  for (size_t dim = 0; dim < shape.size(); ++dim)
    (is_shaped ? call.letters[dim] : call.sizes[shape.size() - 1 - dim]) = L::concrete(shape[dim]);
  if (is_shaped && !device.is_cpu()) call.allows_tf32 = launch.tf32();

  std::array<typename L::Tensor, kMaxInputs> copies;
  const int first_constant = static_cast<int>(op.inputs.size()) - op.constant_count();
  for (int i = 0; i < std::ssize(op.inputs); ++i) {
    const auto* tensor = &request.inputs[i];
    if (!tensor->defined()) {
      if (i >= first_constant)
        call.inputs[i].port.constant = call.attributes.constants[i - first_constant];
    } else if (tensor->device() != device) {
      call.inputs[i].port.constant = L::number(*tensor);
    } else {
      if (op.is_along_lines || (is_shaped && !op.takes_strides)) {
        const int64_t single = collapsed_axes(op.inputs[i].extent, call.attributes.axes);
        tensor = &(copies[i] = L::dense(*tensor, operand_shape(op.inputs[i], shape, single)));
      }
      call.inputs[i] = array_of<L>(*tensor, dtype_of(op.inputs[i].role, dtype));
    }
  }
  if (op.check != nullptr) op.check(op, call, device.is_cpu());

  std::array<typename L::Tensor, kMaxOutputs> results;
  for (int k = 0; k < std::ssize(op.outputs); ++k) {
    if (!op.computes(call.attributes, k)) continue;
    const Dtype own = dtype_of(op.outputs[k].role, dtype);
    const auto sizes = request.output_shape(k, shape);
    results[k] = L::empty(sizes, own, device);
    call.outputs[k] = array_of<L>(results[k], own);
    if (dropped != 0) L::set_shape(results[k], without_axes(sizes, dropped));
  }
  kernel_for(*op.kernels, device)(call);
  return results;
}

}  // namespace tensorad
