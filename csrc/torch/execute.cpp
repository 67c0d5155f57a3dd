// The CPU, CUDA and meta kernels of every op: check, guard, allocate, return if empty, launch.
#include <ATen/Parallel.h>
#include <ATen/ops/empty.h>
#include <c10/core/DeviceGuard.h>

#include <algorithm>
#include <cmath>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "rules/shapes.h"
#include "torch/interrupts.h"
#include "torch/stack.h"
#include "torch/threads.h"

#ifdef TENSORAD_WITH_CUDA
#include <c10/cuda/CUDAStream.h>
#endif

namespace tensorad::torch_frontend {
namespace {

at::ScalarType dtype_of(const Operand& operand, at::ScalarType real) {
  if (operand.kind == Kind::kReal) return real;
  return operand.kind == Kind::kInt64 ? at::kLong : at::kInt;
}

// The floating dtype that all real arguments share.
at::ScalarType check_dtypes(const Op& op, const Arguments<Tensor>& arguments) {
  const Slot& first = op.tensors.front();
  const at::ScalarType real = arguments[first].scalar_type();
  if (real != at::kFloat && real != at::kDouble) {
    fail(Fault::kType, op.label, ": ", first.name, " must be float32 or float64, but is ",
         dtype_name(real));
  }
  for (const Slot& slot : op.tensors) {
    const at::ScalarType expected = dtype_of(slot.operand, real);
    if (arguments[slot].defined() && arguments[slot].scalar_type() != expected) {
      fail(Fault::kType, op.label, ": ", slot.name, " must be ", dtype_name(expected), ", but is ",
           dtype_name(arguments[slot].scalar_type()));
    }
  }
  return real;
}

// The device that all arguments share, 0-d CPU tensors apart.
at::Device check_devices(const Op& op, const Arguments<Tensor>& arguments) {
  const Slot* first = nullptr;
  for (const Slot& slot : op.tensors) {
    const Tensor& tensor = arguments[slot];
    if (!tensor.defined() || is_host_scalar(tensor)) continue;
    if (first == nullptr) first = &slot;
    if (tensor.device() != arguments[*first].device()) {
      fail(Fault::kValue, op.label, ": all tensors must be on one device, but ", first->name,
           " is on ", arguments[*first].device(), " and ", slot.name, " is on ", tensor.device());
    }
  }
  return first == nullptr ? at::Device(at::kCPU) : arguments[*first].device();
}

// The one stride that walks dimensions [begin, end) of a tensor, broadcast to `full`, in row-major
// order. Dimensions are numbered as in `full`; the tensor has the last ones.
std::optional<int64_t> merged_stride(const Tensor& tensor, at::IntArrayRef full, int64_t begin,
                                     int64_t end) {
  const int64_t missing = std::ssize(full) - tensor.dim();
  int64_t stride = 0;
  int64_t span = 1;
  for (int64_t dim = end - 1; dim >= begin; --dim) {
    if (full[dim] == 1) continue;
    const bool broadcast = dim < missing || tensor.size(dim - missing) == 1;
    const int64_t own = broadcast ? 0 : tensor.stride(dim - missing);
    if (span == 1) stride = own;
    if (own != stride * span) return std::nullopt;
    span *= full[dim];
  }
  return stride;
}

// Turns tensors into the views of a Call, and keeps the copies and the workspace alive.
class Binder {
 public:
  Binder(const Op& op, const Arguments<Tensor>& arguments, const Shapes<int64_t>& shapes,
         at::TensorOptions options)
      : shapes_(shapes), options_(options), pointwise_(op.function->axes.empty()) {
    const auto rank = static_cast<int64_t>(shapes.batch().size());
    outer_rank_ = rank;
    if (!pointwise_) return;
    // A pointwise op runs as one flat row if it can, and otherwise row by row of its last axis.
    const bool flat = std::ranges::all_of(op.tensors, [&](const Slot& slot) {
      const Tensor& tensor = arguments[slot];
      return !tensor.defined() || merged_stride(tensor, shapes.batch(), 0, rank);
    });
    outer_rank_ = flat ? 0 : rank - 1;
  }

  void describe(Call& call) {
    const at::IntArrayRef batch = shapes_.batch();
    call.batch = c10::multiply_integers(batch.slice(0, outer_rank_));
    for (int axis = 0; axis < kMaxAxes; ++axis) call.extent[axis] = shapes_.extent(axis);
    if (pointwise_) call.extent[0] = c10::multiply_integers(batch.slice(outer_rank_));
    call.context.owner = this;
    call.context.workspace = [](void* owner, size_t bytes) {
      auto* binder = static_cast<Binder*>(owner);
      return binder
          ->keep(at::empty({static_cast<int64_t>(bytes)}, binder->options_.dtype(at::kByte)))
          .data_ptr();
    };
    call.context.parallel_for = parallel_for;
    call.context.interrupted = [](void* owner) {
      return static_cast<Binder*>(owner)->watch_.interrupted();
    };
  }

  // A view of the tensor, or of a copy if its dtype or strides do not suit the kernels.
  View bind(Tensor tensor, const Operand& operand) {
    if (!tensor.defined()) return {};
    if (tensor.numel() == 0) return {.present = true};
    if (tensor.is_floating_point() && tensor.dtype() != options_.dtype()) {
      tensor = keep(tensor.to(options_.dtype()));
    }
    if (is_host_scalar(tensor) && !options_.device().is_cpu()) return constant(tensor);

    const std::vector<int64_t> full = shapes_.of(operand);
    std::optional<View> view = view_of(tensor, full, operand);
    if (!view && (!tensor.is_contiguous() || operand.is(kPackets))) {  // a copy is aligned too
      view = view_of(keep(tensor.clone(at::MemoryFormat::Contiguous)), full, operand);
    }
    if (!view) view = view_of(keep(tensor.expand(full).contiguous()), full, operand);
    return view.value_or(View{});  // only an empty batch leaves it unset, and that is not launched
  }

 private:
  [[nodiscard]] std::optional<View> view_of(const Tensor& tensor, at::IntArrayRef full,
                                            const Operand& operand) const {
    const auto batch_stride = merged_stride(tensor, full, 0, outer_rank_);
    const auto stride = merged_stride(tensor, full, outer_rank_, std::ssize(full));
    if (!batch_stride || !stride) return std::nullopt;
    const bool may_repeat =
        !operand.is(kDense) || c10::multiply_integers(full.slice(outer_rank_)) == 1;
    if (*stride != 1 && (*stride != 0 || !may_repeat)) return std::nullopt;
    const auto addresses =
        reinterpret_cast<uintptr_t>(tensor.const_data_ptr()) | (*batch_stride * tensor.itemsize());
    if (operand.is(kPackets) && addresses % 16 != 0) return std::nullopt;
    return View{const_cast<void*>(tensor.const_data_ptr()), *batch_stride, *stride, 0, 0, true};
  }

  static View constant(const Tensor& scalar) {
    View view{.present = true};
    if (scalar.scalar_type() == at::kLong) {
      view.index_constant = *scalar.const_data_ptr<int64_t>();
    } else if (scalar.scalar_type() == at::kFloat) {
      view.real_constant = *scalar.const_data_ptr<float>();
    } else {
      view.real_constant = *scalar.const_data_ptr<double>();
    }
    return view;
  }

  Tensor keep(Tensor tensor) { return kept_.emplace_back(std::move(tensor)); }

  const Shapes<int64_t>& shapes_;
  at::TensorOptions options_;
  bool pointwise_;
  int64_t outer_rank_;  // the leading dimensions that make a Call's rows
  std::vector<Tensor> kept_;
  InterruptWatch watch_;
};

Views& views_of(Call& call, int group) {
  if (group == kInputs) return call.inputs;
  if (group == kSavedOutputs) return call.saved;
  return group == kCotangents ? call.cotangents : call.directions[group - kDirections];
}

void place_in_jacobian(const Op& op, const Arguments<Tensor>& arguments,
                       const Shapes<int64_t>& shapes, Call& call) {
  for (int input = 0; input < kMaxOperands; ++input) {
    const bool exists = std::cmp_less(input, op.function->inputs.size());
    call.jacobian_offset[input + 1] =
        call.jacobian_offset[input] + (exists ? shapes.jacobian_entries(arguments, input) : 0);
  }
}

void spoil(Operands<Tensor>& results) {
  for (Tensor& result : results) {
    if (result.defined()) result.fill_(result.is_floating_point() ? NAN : -1);
  }
}

void launch(const Op& op, Call& call, at::Device device, bool on_dual_numbers) {
  const KernelSet& kernels = *op.function->kernels;
  if (device.is_cpu()) {
    cpu_kernel(kernels, on_dual_numbers)(call);
    return;
  }
#ifdef TENSORAD_WITH_CUDA
  call.context.stream = c10::cuda::getCurrentCUDAStream(device.index()).stream();
  kernels.cuda(call);
#else
  fail(Fault::kDevice, op.label, ": tensorad was built without CUDA, but the tensors are on ",
       device, "; put nvcc on PATH and rebuild");
#endif
}

}  // namespace

void parallel_for(int64_t tasks, Context::Task task, const void* closure) {
  at::parallel_for(0, tasks, 1, [&](int64_t begin, int64_t end) {
    for (int64_t index = begin; index < end; ++index) task(closure, index);
  });
}

Operands<Tensor> run_kernel(const Op& op, Arguments<Tensor>& arguments,
                            const c10::OperatorHandle& /*handle*/, c10::DispatchKeySet /*keys*/) {
  const Shapes<int64_t> shapes(op, arguments, [](const Tensor& tensor) { return tensor.sizes(); });
  const at::ScalarType dtype = check_dtypes(op, arguments);
  const at::Device device = check_devices(op, arguments);
  const c10::DeviceGuard guard(device);

  Call call;
  call.mode = op.mode;
  const int directions = direction_count(op, arguments);
  call.order = directions + (op.mode == Mode::kBackward ? 1 : 0);
  call.options = arguments.options;
  if (op.takes_text()) call.text = arguments.text.c_str();
  call.wanted = arguments.wanted;
  const bool on_dual_numbers = op.function->saves_jacobian ? call.order > 1 : directions > 0;
  const at::ScalarType computed = on_dual_numbers ? at::kDouble : dtype;
  call.precision = computed == at::kFloat ? Precision::kFloat32 : Precision::kFloat64;
  const at::TensorOptions options = at::TensorOptions(device).dtype(computed);

  Binder binder(op, arguments, shapes, options);
  binder.describe(call);
  if (op.function->reads_jacobian_offsets) place_in_jacobian(op, arguments, shapes, call);
  for (const Slot& slot : op.tensors) {
    views_of(call, slot.group)[slot.position] = binder.bind(arguments[slot], slot.operand);
  }
  if (op.function->check != nullptr) op.function->check(op.label.c_str(), call, device.is_cpu());

  Operands<Tensor> results;
  for (const Slot& slot : op.results) {
    if (!is_computed(op, arguments, slot)) continue;
    Tensor& result = results[slot.position];
    result = at::empty(shapes.of(slot.operand), options.dtype(dtype_of(slot.operand, computed)));
    if (result.numel() > 0) {
      call.results[slot.position] = {result.data_ptr(), result.numel() / call.batch, 1};
    }
  }
  try {
    if (call.batch > 0) launch(op, call, device, on_dual_numbers);
  } catch (const Interrupted&) {  // Python raises on return, so no caller should see these
    spoil(results);
  }
  for (Tensor& result : results) {
    if (computed != dtype && result.defined()) result = result.to(dtype);
  }
  return results;
}

Operands<Tensor> run_meta(const Op& op, Arguments<Tensor>& arguments,
                          const c10::OperatorHandle& /*handle*/, c10::DispatchKeySet /*keys*/) {
  const Shapes<c10::SymInt> shapes(op, arguments,
                                   [](const Tensor& tensor) { return tensor.sym_sizes(); });
  const at::ScalarType dtype = check_dtypes(op, arguments);
  Operands<Tensor> results;
  for (const Slot& slot : op.results) {
    if (!is_computed(op, arguments, slot)) continue;
    results[slot.position] = at::empty_symint(
        shapes.of(slot.operand), at::TensorOptions(at::kMeta).dtype(dtype_of(slot.operand, dtype)));
  }
  return results;
}

}  // namespace tensorad::torch_frontend
