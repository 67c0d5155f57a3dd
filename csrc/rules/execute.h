// Runs a pricing op for any front end: check, guard, allocate, return if empty, launch.
#pragma once

#include <cmath>

#include "rules/binder.h"

namespace tensorad {

inline Dtype dtype_of(const Operand& operand, Dtype real) {
  if (operand.kind == Kind::kReal) return real;
  if (operand.kind == Kind::kFloat64) return Dtype::kFloat64;
  return operand.kind == Kind::kInt64 ? Dtype::kInt64 : Dtype::kInt32;
}

// The floating dtype that all real arguments share.
template <class L>
Dtype check_dtypes(const Op& op, const Arguments<typename L::Tensor>& arguments) {
  const Slot& first = op.tensors.front();
  const Dtype real = L::dtype(arguments[first]).value_or(Dtype::kBool);
  if (real != Dtype::kFloat32 && real != Dtype::kFloat64) {
    fail(Fault::kType, op.label, ": ", first.name, " must be float32 or float64, but is ",
         L::dtype_name(arguments[first]));
  }
  for (const Slot& slot : op.tensors) {
    const Dtype expected = dtype_of(slot.operand, real);
    if (arguments[slot].defined() && L::dtype(arguments[slot]) != expected) {
      fail(Fault::kType, op.label, ": ", slot.name, " must be ", name_of(expected), ", but is ",
           L::dtype_name(arguments[slot]));
    }
  }
  return real;
}

// The device that all arguments share, 0-d CPU tensors apart.
template <class L>
typename L::Device check_devices(const Op& op, const Arguments<typename L::Tensor>& arguments) {
  const Slot* first = nullptr;
  for (const Slot& slot : op.tensors) {
    const auto& tensor = arguments[slot];
    if (!tensor.defined() || is_host_scalar(tensor)) continue;
    if (first == nullptr) first = &slot;
    if (tensor.device() != arguments[*first].device()) {
      fail(Fault::kValue, op.label, ": all tensors must be on one device, but ", first->name,
           " is on ", arguments[*first].device(), " and ", slot.name, " is on ", tensor.device());
    }
  }
  return first == nullptr ? L::host() : arguments[*first].device();
}

inline Views& views_of(Call& call, int group) {
  if (group == kInputs) return call.inputs;
  if (group == kSavedOutputs) return call.saved;
  return group == kCotangents ? call.cotangents : call.directions[group - kDirections];
}

template <class Tensor>
void place_in_jacobian(const Op& op, const Arguments<Tensor>& arguments,
                       const Shapes<int64_t>& shapes, Call& call) {
  for (int input = 0; input < kMaxOperands; ++input) {
    const bool exists = std::cmp_less(input, op.function->inputs.size());
    call.jacobian_offset[input + 1] =
        call.jacobian_offset[input] + (exists ? shapes.jacobian_entries(arguments, input) : 0);
  }
}

template <class L>
void launch_or_spoil(const typename L::Launch& launch, Kernel* kernel, const Op& op,
                     const Call& call, const Operands<typename L::Tensor>& results) {
  try {
    kernel(call);
  } catch (const Interrupted&) {
    launch.throw_interruption();
    // The front end raises on return, so no caller should see these.
    for (const Slot& slot : op.results) {
      const auto& result = results[slot.position];
      const Kind kind = slot.operand.kind;
      if (result.defined())
        L::fill(result, kind == Kind::kReal || kind == Kind::kFloat64 ? NAN : -1);
    }
  }
}

// `sizes_of` is as for Shapes.
template <class L, class SizesOf>
Operands<typename L::Tensor> execute(const Op& op, const Arguments<typename L::Tensor>& arguments,
                                     SizesOf sizes_of) {
  const Shapes<int64_t> shapes(op, arguments, sizes_of);
  const Dtype dtype = check_dtypes<L>(op, arguments);
  const auto device = check_devices<L>(op, arguments);
  typename L::Launch launch(device);

  Call call{launch.context(/*is_interruptible=*/true), op.mode};
  const int directions = direction_count(op, arguments);
  call.order = directions + (op.mode == Mode::kBackward ? 1 : 0);
  call.options = arguments.options;
  if (op.takes_text()) call.text = arguments.text.c_str();
  call.wanted = arguments.wanted;
  const bool on_dual_numbers = op.function->saves_jacobian ? call.order > 1 : directions > 0;
  const Dtype computed = on_dual_numbers ? Dtype::kFloat64 : dtype;
  call.precision = computed == Dtype::kFloat32 ? Precision::kFloat32 : Precision::kFloat64;

  Binder<L> binder(op, arguments, shapes, computed, device.is_cpu());
  binder.describe(call);
  if (op.function->reads_jacobian_offsets) place_in_jacobian(op, arguments, shapes, call);
  for (const Slot& slot : op.tensors)
    views_of(call, slot.group)[slot.position] = binder.bind(arguments[slot], slot.operand);
  if (op.function->check != nullptr) op.function->check(op.label.c_str(), call, device.is_cpu());

  Operands<typename L::Tensor> results;
  for (const Slot& slot : op.results) {
    if (!is_computed(op, arguments, slot)) continue;
    auto& result = results[slot.position];
    result = L::empty(shapes.of(slot.operand), dtype_of(slot.operand, computed), device);
    if (result.numel() > 0)
      call.results[slot.position] = {L::data(result), result.numel() / call.batch, 1};
  }
  if (call.batch > 0) {
    launch_or_spoil<L>(launch, kernel_for(*op.function->kernels, device, on_dual_numbers), op, call,
                       results);
  }
  for (auto& result : results) {
    if (computed != dtype && result.defined()) result = L::cast(result, dtype);
  }
  return results;
}

}  // namespace tensorad
