// Registers every tensor op with TORCH_LIBRARY, and moves arguments on and off the stack.
#include <torch/library.h>

#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "torch/tensor/stack.h"

namespace tensorad::torch_frontend {
namespace {

// Calls visit(name, member) for each scalar of the op's schema.
template <class Owner, class Visit>
void for_each_scalar(const TensorOp& op, Owner& arguments, Visit visit) {
  auto& attributes = arguments.attributes;
  for (const Field field : op.fields) {
    switch (field) {
      case Field::kAxes:
        visit("axes", attributes.axes);
        break;
      case Field::kMode:
        visit("mode", attributes.mode);
        break;
      case Field::kWanted:
        visit("wanted", attributes.wanted);
        break;
      case Field::kSummed:
        visit("summed", attributes.summed);
        break;
      case Field::kParameter:
        visit("parameter", attributes.parameter);
        break;
      case Field::kCorrection:
        visit("correction", attributes.correction);
        break;
      case Field::kLimit:
        visit("limit", attributes.limit);
        break;
      case Field::kStride:
        visit("stride", attributes.stride);
        break;
      case Field::kPadding:
        visit("padding", attributes.padding);
        break;
      case Field::kDilation:
        visit("dilation", attributes.dilation);
        break;
      case Field::kDown:
        visit("stride_down", attributes.down[0]);
        visit("padding_down", attributes.down[1]);
        visit("dilation_down", attributes.down[2]);
        break;
      case Field::kDropsAxes:
        visit("drops_axes", arguments.drops_axes);
        break;
    }
  }
  constexpr std::array kNames{"absent_a", "absent_b", "absent_c", "absent_d"};
  for (int i = 0; i < op.constant_count(); ++i) visit(kNames[i], attributes.constants[i]);
}

std::string schema(const TensorOp& op) {
  std::string text = op.name + "(";
  for (const TensorOperand& input : op.inputs)
    text += (input.is_optional ? "Tensor? " : "Tensor ") + input.name + ", ";
  for (const char letter : op.given) text += std::string("SymInt ") + letter + ", ";
  const TensorArguments defaults;
  for_each_scalar(op, defaults, [&]<class T>(const char* name, T) {
    text += (std::same_as<T, double> ? "float " : "int ") + std::string(name) + "=0, ";
  });
  text.replace(text.size() - 2, 2, ") -> (");
  for (const TensorOperand& output : op.outputs) text += "Tensor " + output.name + ", ";
  return text.replace(text.size() - 2, 2, ")");
}

size_t argument_count(const TensorOp& op) {
  const size_t scalars = op.fields.size() + (op.takes(Field::kDown) ? 2 : 0);
  return op.inputs.size() + op.given.size() + scalars + op.constant_count();
}

class BoxedHandler final : public c10::OperatorKernel {
 public:
  BoxedHandler(const TensorOp& op, TensorHandler* handler) : op_(&op), handler_(handler) {}

  void operator()(const c10::OperatorHandle& /*handle*/, c10::DispatchKeySet keys,
                  Stack* stack) const {
    const size_t count = argument_count(*op_);
    TensorArguments arguments;
    auto next = stack->end() - static_cast<std::ptrdiff_t>(count);
    for (size_t i = 0; i < op_->inputs.size(); ++i) arguments.inputs[i] = take_tensor(*next++);
    if (op_->is_shaped()) arguments.sizes.assign(kLetters.size(), 1);
    for (const char letter : op_->given)
      arguments.sizes[kLetters.find(letter)] = (next++)->toSymInt();
    for_each_scalar(*op_, arguments, [&]<class T>(const char* /*name*/, T& member) {
      member = (next++)->toScalar().template to<T>();
    });
    torch::jit::drop(*stack, count);
    TensorResults results = translating_errors([&] { return handler_(*op_, arguments, keys); });
    for (size_t k = 0; k < op_->outputs.size(); ++k) stack->emplace_back(std::move(results[k]));
  }

 private:
  const TensorOp* op_;
  TensorHandler* handler_;
};

const c10::OperatorHandle& handle_of(const TensorOp& op) {
  static const std::vector<c10::OperatorHandle> handles = [] {
    std::vector<c10::OperatorHandle> list;
    for (const TensorOp& each : tensor_ops())
      list.push_back(
          c10::Dispatcher::singleton().findSchemaOrThrow(("tensorad::" + each.name).c_str(), ""));
    return list;
  }();
  return handles[op.index];
}

}  // namespace

TensorResults call_tensor_op(const TensorOp& op, const TensorArguments& arguments,
                             std::optional<c10::DispatchKeySet> keys) {
  Stack stack;
  stack.reserve(argument_count(op));
  for (size_t i = 0; i < op.inputs.size(); ++i)
    stack.push_back(arguments.inputs[i].defined() ? c10::IValue(arguments.inputs[i])
                                                  : c10::IValue());
  for (const char letter : op.given) stack.emplace_back(arguments.sizes[kLetters.find(letter)]);
  for_each_scalar(op, arguments, [&](const char* /*name*/, auto x) { stack.emplace_back(x); });
  if (keys) {
    handle_of(op).redispatchBoxed(*keys, &stack);
  } else {
    handle_of(op).callBoxed(stack);
  }
  TensorResults results;
  for (size_t k = 0; k < op.outputs.size(); ++k) results[k] = take_tensor(stack[k]);
  return results;
}

TORCH_LIBRARY_FRAGMENT(tensorad, library) {
  using Key = c10::DispatchKey;
  for (const TensorOp& op : tensor_ops()) {
    library.def(schema(op).c_str(), {at::Tag::pt2_compliant_tag, at::Tag::flexible_layout});
    const auto handle = [&](Key key, TensorHandler* handler) {
      library.impl(op.name.c_str(),
                   torch::dispatch(key, torch::CppFunction::makeFromBoxedFunctor(
                                            std::make_unique<BoxedHandler>(op, handler))));
    };
    handle(Key::CPU, run_tensor_kernel);
    handle(Key::CUDA, run_tensor_kernel);
    handle(Key::Meta, run_tensor_meta);
    handle(Key::Autograd, run_tensor_autograd);
    if (!op.broadcasts() && op.independent.empty()) handle(Key::FuncTorchBatched, run_tensor_parts);
  }
}

}  // namespace tensorad::torch_frontend
