// Between the dispatcher's stack and an op's arguments and results.
#pragma once

#include <ATen/core/Tensor.h>
#include <ATen/core/dispatch/Dispatcher.h>
#include <ATen/core/stack.h>

#include "core/error.h"
#include "rules/op.h"

namespace tensorad::torch_frontend {

using at::Tensor;
using torch::jit::Stack;

inline Tensor take_tensor(c10::IValue& value) {
  return value.isTensor() ? std::move(value).toTensor() : Tensor();
}

Arguments<Tensor> pop_arguments(const Op& op, Stack& stack);
void push_arguments(const Op& op, const Arguments<Tensor>& arguments, Stack& stack);
Operands<Tensor> pop_results(const Op& op, Stack& stack);
void push_results(const Op& op, Operands<Tensor> results, Stack& stack);

// Calls an op through the dispatcher, so that autograd, vmap and tracing all see it.
Operands<Tensor> call_op(const Op& op, const Arguments<Tensor>& arguments);

// Throws the PyTorch exception that becomes the matching Python one.
[[noreturn]] void rethrow(const Error& error);

template <class Body>
auto translating_errors(Body body) {
  try {
    return body();
  } catch (const Error& error) {
    rethrow(error);
  }
}

// What each dispatch key does with an op. `keys` are those still to be dispatched to.
using Handler = Operands<Tensor>(const Op& op, Arguments<Tensor>& arguments,
                                 const c10::OperatorHandle& handle, c10::DispatchKeySet keys);
Handler run_kernel;
Handler run_meta;
Handler run_autograd;

}  // namespace tensorad::torch_frontend
