// Registers every op with TORCH_LIBRARY, and moves arguments on and off the dispatcher's stack.
#include <torch/library.h>

#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "torch/stack.h"

namespace tensorad::torch_frontend {
namespace {

std::string schema(const Op& op) {
  std::string text = op.name + "(";
  for (const Slot& slot : op.tensors) {
    text += (slot.operand.is(kOptional) ? "Tensor? " : "Tensor ") + slot.name + ", ";
  }
  for (const Option& option : op.function->options)
    text += std::string("int ") + option.name + ", ";
  if (op.takes_text()) text += std::string("str ") + op.function->text + ", ";
  if (op.takes_wanted) text += "int wanted, ";
  text.replace(text.size() - 2, 2, ") -> (");
  for (const Slot& slot : op.results) text += "Tensor " + slot.name + ", ";
  return text.replace(text.size() - 2, 2, ")");
}

class BoxedHandler final : public c10::OperatorKernel {
 public:
  BoxedHandler(const Op& op, Handler* handler) : op_(&op), handler_(handler) {}

  void operator()(const c10::OperatorHandle& handle, c10::DispatchKeySet keys, Stack* stack) const {
    Arguments<Tensor> arguments = pop_arguments(*op_, *stack);
    push_results(*op_, translating_errors([&] { return handler_(*op_, arguments, handle, keys); }),
                 *stack);
  }

 private:
  const Op* op_;
  Handler* handler_;
};

const c10::OperatorHandle& handle_of(const Op& op) {
  static const std::vector<c10::OperatorHandle> handles = [] {
    std::vector<c10::OperatorHandle> list;
    for (const Op& each : ops()) {
      const std::string name = "tensorad::" + each.name;
      list.push_back(c10::Dispatcher::singleton().findSchemaOrThrow(name.c_str(), ""));
    }
    return list;
  }();
  return handles[op.index];
}

}  // namespace

Arguments<Tensor> pop_arguments(const Op& op, Stack& stack) {
  Arguments<Tensor> arguments;
  auto next = stack.end() - static_cast<std::ptrdiff_t>(op.argument_count());
  for (const Slot& slot : op.tensors) arguments[slot] = take_tensor(*next++);
  for (size_t i = 0; i < op.function->options.size(); ++i) arguments.options[i] = (next++)->toInt();
  if (op.takes_text()) arguments.text = (next++)->toStringRef();
  if (op.takes_wanted) arguments.wanted = next->toInt();
  torch::jit::drop(stack, op.argument_count());
  return arguments;
}

void push_arguments(const Op& op, const Arguments<Tensor>& arguments, Stack& stack) {
  stack.reserve(stack.size() + op.argument_count());
  for (const Slot& slot : op.tensors) {
    if (arguments[slot].defined()) {
      stack.emplace_back(arguments[slot]);
    } else {
      stack.emplace_back();
    }
  }
  for (size_t i = 0; i < op.function->options.size(); ++i) stack.emplace_back(arguments.options[i]);
  if (op.takes_text()) stack.emplace_back(arguments.text);
  if (op.takes_wanted) stack.emplace_back(arguments.wanted);
}

Operands<Tensor> pop_results(const Op& op, Stack& stack) {
  Operands<Tensor> results;
  auto next = stack.end() - static_cast<std::ptrdiff_t>(op.results.size());
  for (const Slot& slot : op.results) results[slot.position] = take_tensor(*next++);
  torch::jit::drop(stack, op.results.size());
  return results;
}

void push_results(const Op& op, Operands<Tensor> results, Stack& stack) {
  for (const Slot& slot : op.results) stack.emplace_back(std::move(results[slot.position]));
}

Operands<Tensor> call_op(const Op& op, const Arguments<Tensor>& arguments) {
  Stack stack;
  push_arguments(op, arguments, stack);
  handle_of(op).callBoxed(stack);
  return pop_results(op, stack);
}

void rethrow(const Error& error) {
  TORCH_CHECK_VALUE(error.fault() != Fault::kValue, error.what());
  TORCH_CHECK_TYPE(error.fault() != Fault::kType, error.what());
  TORCH_CHECK_INDEX(error.fault() != Fault::kIndex, error.what());
  TORCH_CHECK_NOT_IMPLEMENTED(error.fault() != Fault::kUnsupported, error.what());
  TORCH_CHECK(false, error.what());
}

TORCH_LIBRARY(tensorad, library) {
  using Key = c10::DispatchKey;
  for (const Op& op : ops()) {
    library.def(schema(op).c_str(), {at::Tag::pt2_compliant_tag, at::Tag::flexible_layout});
    for (const auto& [key, handler] : {std::pair<Key, Handler*>{Key::CPU, run_kernel},
                                       {Key::CUDA, run_kernel},
                                       {Key::Meta, run_meta},
                                       {Key::Autograd, run_autograd}}) {
      library.impl(op.name.c_str(),
                   torch::dispatch(key, torch::CppFunction::makeFromBoxedFunctor(
                                            std::make_unique<BoxedHandler>(op, handler))));
    }
  }
}

}  // namespace tensorad::torch_frontend
