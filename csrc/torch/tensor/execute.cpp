// The CPU, CUDA and meta kernels of every tensor op: check, guard, allocate, launch.
#include <ATen/Context.h>
#include <ATen/ops/empty.h>
#include <c10/core/DeviceGuard.h>

#include <algorithm>
#include <vector>

#include "torch/tensor/stack.h"
#include "torch/threads.h"

#ifdef TENSORAD_WITH_CUDA
#include <c10/cuda/CUDAStream.h>
#endif

namespace tensorad::torch_frontend {
namespace {

constexpr std::array kScalarTypes{at::kHalf,   at::kBFloat16, at::kFloat,
                                  at::kDouble, at::kLong,     at::kBool};

// The device that all inputs share. A formula's 0-d CPU tensors are constants on any.
at::Device call_device(const TensorOp& op, const TensorArguments& arguments) {
  const Tensor* first = nullptr;
  for (size_t i = 0; i < op.inputs.size(); ++i) {
    const Tensor& tensor = arguments.inputs[i];
    if (!tensor.defined() || (op.takes_constants && is_host_scalar(tensor))) continue;
    if (first == nullptr) first = &tensor;
    if (tensor.device() != first->device()) {
      fail(Fault::kValue, op.label(), ": all tensors must be on one device, but one is on ",
           first->device(), " and ", op.inputs[i].name, " is on ", tensor.device());
    }
  }
  return first == nullptr ? at::Device(at::kCPU) : first->device();
}

TensorResults allocate(const TensorOp& op, const Attributes& attributes,
                       const c10::SymDimVector& shape, Dtype dtype, at::Device device,
                       int64_t dropped = 0) {
  TensorResults results;
  for (int k = 0; k < std::ssize(op.outputs); ++k) {
    if (!op.computes(attributes, k)) continue;
    const auto options =
        at::TensorOptions(device).dtype(scalar_type_of(dtype_of(op.outputs[k].role, dtype)));
    const auto own = operand_shape(op.outputs[k], shape, op.collapsed(attributes, k));
    results[k] = at::empty_symint(dropped == 0 ? own : without_axes(own, dropped), options);
  }
  return results;
}

Array array_of(const Tensor& tensor, Dtype dtype) {
  Array array{{const_cast<void*>(tensor.const_data_ptr()), 0, dtype}};
  for (int64_t axis = 0; axis < tensor.dim(); ++axis) {
    const int64_t dim = tensor.dim() - 1 - axis;
    array.strides[axis] = tensor.size(dim) == 1 ? 0 : tensor.stride(dim);
  }
  return array;
}

// NOLINTNEXTLINE(misc-no-recursion): the copy takes any strides, so it does not come back here
Tensor contiguous(const Tensor& tensor, c10::SymIntArrayRef shape) {
  static const TensorOp& copy = find_tensor_op("_copy");
  if (tensor.sym_sizes() == shape && tensor.is_contiguous()) return tensor;
  TensorArguments expanded{{tensor.expand_symint(shape)}};
  if (expanded.inputs[0].is_contiguous()) return expanded.inputs[0];
  return tensor.is_floating_point() ? run_tensor_kernel(copy, expanded, {})[0]
                                    : expanded.inputs[0].contiguous();
}

// Workspace that lasts until the call returns; the allocator orders its reuse on the stream.
struct Workspace {
  at::Device device;
  std::vector<Tensor> blocks;

  static void* take(void* owner, size_t bytes) {
    auto& own = *static_cast<Workspace*>(owner);
    const auto options = at::TensorOptions(own.device).dtype(at::kByte);
    return own.blocks.emplace_back(at::empty({static_cast<int64_t>(bytes)}, options)).data_ptr();
  }
};

void launch(const TensorOp& op, TensorCall& call, at::Device device) {
  if (device.is_cpu()) {
    cpu_kernel (*op.kernels)(call);
    return;
  }
#ifdef TENSORAD_WITH_CUDA
  call.context.stream = c10::cuda::getCurrentCUDAStream(device.index()).stream();
  const auto allows_tf32 = [](at::Float32Op kind) {
    return at::globalContext().float32Precision(at::Float32Backend::CUDA, kind) ==
           at::Float32Precision::TF32;
  };
  if (op.is_shaped())
    call.allows_tf32 = {allows_tf32(at::Float32Op::MATMUL), allows_tf32(at::Float32Op::CONV)};
  op.kernels->cuda(call);
#else
  fail(Fault::kDevice, op.label(), ": tensorad was built without CUDA, but the tensors are on ",
       device, "; put nvcc on PATH and rebuild");
#endif
}

}  // namespace

at::ScalarType scalar_type_of(Dtype dtype) { return kScalarTypes[static_cast<int>(dtype)]; }

std::optional<Dtype> dtype_from(at::ScalarType type) {
  const auto* found = std::ranges::find(kScalarTypes, type);
  if (found == kScalarTypes.end()) return std::nullopt;
  return static_cast<Dtype>(found - kScalarTypes.begin());
}

Dtype call_dtype(const TensorOp& op, const TensorArguments& arguments) {
  size_t first = 0;
  while (first < op.inputs.size() &&
         (!arguments.inputs[first].defined() || op.inputs[first].role != Role::kData))
    ++first;
  if (first == op.inputs.size()) fail(Fault::kType, op.label(), ": it needs a floating tensor");
  const at::ScalarType type = arguments.inputs[first].scalar_type();
  const Dtype dtype = dtype_from(type).value_or(Dtype::kBool);
  if (dtype > Dtype::kFloat64) {
    fail(Fault::kType, op.label(), ": ", op.inputs[first].name,
         " must be float16, bfloat16, float32 or float64, but is ", dtype_name(type));
  }
  for (size_t i = 0; i < op.inputs.size(); ++i) {
    const Tensor& tensor = arguments.inputs[i];
    const at::ScalarType expected = scalar_type_of(dtype_of(op.inputs[i].role, dtype));
    if (tensor.defined() ? tensor.scalar_type() == expected : op.inputs[i].is_optional) continue;
    fail(Fault::kType, op.label(), ": ", op.inputs[i].name, " must be ", dtype_name(expected),
         ", but is ", tensor.defined() ? dtype_name(tensor.scalar_type()) : "None");
  }
  return dtype;
}

// NOLINTNEXTLINE(misc-no-recursion): once at most, through contiguous()
TensorResults run_tensor_kernel(const TensorOp& op, TensorArguments& arguments,
                                c10::DispatchKeySet /*keys*/) {
  const Dtype dtype = call_dtype(op, arguments);
  const c10::SymDimVector shape = call_shape(op, arguments);
  Workspace workspace{call_device(op, arguments)};
  const c10::DeviceGuard guard(workspace.device);

  TensorCall call{{nullptr, &workspace, Workspace::take, parallel_for},
                  op.formula,
                  dtype,
                  arguments.attributes};
  for (size_t dim = 0; dim < shape.size(); ++dim) {
    (op.is_shaped() ? call.letters[dim] : call.sizes[shape.size() - 1 - dim]) =
        shape[dim].expect_int();
  }
  const int first_constant = static_cast<int>(op.inputs.size()) - op.constant_count();
  for (int i = 0; i < std::ssize(op.inputs); ++i) {
    Tensor& tensor = arguments.inputs[i];
    if (!tensor.defined()) {
      if (i >= first_constant)
        call.inputs[i].port.constant = call.attributes.constants[i - first_constant];
    } else if (tensor.device() != workspace.device) {
      call.inputs[i].port.constant = tensor.item<double>();
    } else {
      const int64_t single = collapsed_axes(op.inputs[i].extent, call.attributes.axes);
      if (op.is_along_lines || (op.is_shaped() && !op.takes_strides))
        tensor = contiguous(tensor, operand_shape(op.inputs[i], shape, single));
      call.inputs[i] = array_of(tensor, dtype_of(op.inputs[i].role, dtype));
    }
  }
  if (op.check != nullptr) op.check(op, call, workspace.device.is_cpu());

  TensorResults results = allocate(op, call.attributes, shape, dtype, workspace.device);
  for (size_t k = 0; k < op.outputs.size(); ++k) {
    if (!results[k].defined()) continue;
    call.outputs[k] = array_of(results[k], dtype_of(op.outputs[k].role, dtype));
    if (arguments.dropped() == 0) continue;
    const auto rest = without_axes(results[k].sym_sizes(), arguments.dropped());
    results[k].unsafeGetTensorImpl()->set_sizes_contiguous(C10_AS_INTARRAYREF_SLOW(rest));
  }
  launch(op, call, workspace.device);
  return results;
}

TensorResults run_tensor_meta(const TensorOp& op, TensorArguments& arguments,
                              c10::DispatchKeySet /*keys*/) {
  const Dtype dtype = call_dtype(op, arguments);
  return allocate(op, arguments.attributes, call_shape(op, arguments), dtype, at::kMeta,
                  arguments.dropped());
}

}  // namespace tensorad::torch_frontend
