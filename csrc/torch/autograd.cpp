// Attaches the rules of rules/derivatives.h to PyTorch. Ops record an autograd::Node and set
// forward tangents as PyTorch's own do, which is what makes every torch.func transform compose.
#include <ATen/core/LegacyTypeDispatch.h>
#include <torch/csrc/dynamo/compiled_autograd.h>

#include <mutex>
#include <string>
#include <utility>
#include <vector>

#include "rules/derivatives.h"
#include "torch/nodes.h"
#include "torch/stack.h"

namespace tensorad::torch_frontend {
namespace {

namespace compiled = torch::dynamo::autograd;
using autograd::variable_list;

struct Frontend {
  using Tensor = at::Tensor;
  static Operands<Tensor> call(const Op& op, const Arguments<Tensor>& arguments) {
    return call_op(op, arguments);
  }
  static Tensor add(const Tensor& a, const Tensor& b) { return a.add(b); }
};

// Everything about a recorded call but its tensors.
struct Record {
  const Op* op;
  std::array<int64_t, kMaxOptions> options;
  std::string text;
  int64_t wanted;

  // Calls visit(slot) for each tensor that the rules read: the arguments, then saved results.
  template <class Visit>
  void for_each_saved(Visit visit) const {
    for (const Slot& slot : op->tensors) visit(slot);
    for (const Slot& slot : op->results) {
      if (slot.operand.is(kSaved)) visit(slot);
    }
  }

  // One gradient for each tensor argument. The engine sums them over broadcast axes.
  [[nodiscard]] variable_list backward(variable_list saved, const variable_list& result_grads,
                                       const std::vector<bool>& needed) const {
    Arguments<Tensor> arguments{{}, options, text, wanted};
    auto next = saved.begin();
    for_each_saved([&](const Slot& slot) { arguments[slot] = std::move(*next++); });
    Operands<Tensor> grads;
    for (size_t i = 0; i < result_grads.size(); ++i) {
      grads[op->results[i].position] = result_grads[i];
    }
    GroupMasks masks{};
    for (size_t i = 0; i < needed.size(); ++i) {
      const Slot& slot = op->tensors[i];
      if (needed[i]) masks[slot.group] |= int64_t{1} << slot.position;
    }

    Groups<Tensor> gradients =
        translating_errors([&] { return Derivatives<Frontend>(*op, arguments).vjp(grads, masks); });
    variable_list by_argument(needed.size());
    for (size_t i = 0; i < needed.size(); ++i) {
      const Slot& slot = op->tensors[i];
      if (needed[i]) by_argument[i] = std::move(gradients[slot.group][slot.position]);
    }
    return by_argument;
  }
};

class OpNode final : public autograd::TraceableFunction {
 public:
  OpNode(const Op& op, const Arguments<Tensor>& arguments)
      : record_{&op, arguments.options, arguments.text, arguments.wanted} {
    saved_.reserve(op.tensors.size() + op.results.size());
    record_.for_each_saved([&](const Slot& slot) {
      // Saved outputs carry no history: the rules differentiate through the inputs alone.
      const Tensor& tensor = arguments[slot];
      const bool detach = slot.group == kSavedOutputs && slot.operand.differentiable();
      saved_.emplace_back(detach ? tensor.tensor_data() : tensor, /*is_output=*/false);
    });
  }

  [[nodiscard]] std::string name() const override {
    return "tensorad::" + record_.op->name + "::Backward";
  }

  void release_variables() override {
    const std::scoped_lock lock(mutex_);
    for (autograd::SavedVariable& variable : saved_) variable.reset_data();
  }

  // Compiled autograd. All ops share this type, so the cache key holds the op and its options.
  void compiled_args(compiled::CompiledNodeArgs& key) const override {
    key.collect(name());
    for (const int64_t option : record_.options) key.collect(option);
    key.collect(record_.text);
    key.collect(record_.wanted);
    for (const bool flag : needed()) key.collect(flag);
    key.collect(saved_, /*is_output=*/false);
  }

  variable_list apply_with_saved(const variable_list& grads,
                                 compiled::SwapSavedVariables& swap) override {
    swap.before(saved_);
    std::vector<c10::IValue> values;
    std::vector<at::TypePtr> types;
    for (const Tensor& tensor : unpack()) {
      values.push_back(tensor.defined() ? c10::IValue(tensor) : c10::IValue());
      types.push_back(tensor.defined() ? at::TypePtr(at::TensorType::get())
                                       : at::TypePtr(at::NoneType::get()));
    }
    const auto functional = [record = record_, flags = needed()](
                                const variable_list& result_grads,
                                const std::vector<c10::IValue>& traced) {
      variable_list saved;
      for (const c10::IValue& value : traced) {
        saved.push_back(value.isTensor() ? value.toTensor() : Tensor());
      }
      return record.backward(std::move(saved), result_grads, flags);
    };
    const auto& compiler = compiled::getPyCompilerInterface();
    const std::string function = compiler->bind_function(swap.get_py_compiler(), name(), functional,
                                                         types, /*is_custom_function=*/true,
                                                         /*is_traceable=*/true);
    using Metadata = std::vector<std::optional<autograd::InputMetadata>>;
    variable_list gradients = compiler->call_function(
        swap.get_py_compiler(), "apply_functional", function, grads, values,
        compiled::IValuePacker<Metadata>::pack(compiled::get_input_metadata(next_edges())));
    swap.after(saved_);
    return gradients;
  }

 protected:
  variable_list apply(variable_list&& grads) override {
    const std::scoped_lock lock(mutex_);
    return record_.backward(unpack(), grads, needed());
  }

 private:
  [[nodiscard]] variable_list unpack() const {
    variable_list tensors;
    tensors.reserve(saved_.size());
    for (const autograd::SavedVariable& variable : saved_) tensors.push_back(variable.unpack());
    return tensors;
  }

  [[nodiscard]] std::vector<bool> needed() const {
    std::vector<bool> flags(num_outputs());
    for (size_t i = 0; i < flags.size(); ++i) flags[i] = task_should_compute_output(i);
    return flags;
  }

  Record record_;
  std::vector<autograd::SavedVariable> saved_;
};

void record_backward(const Op& op, const Arguments<Tensor>& arguments,
                     const Operands<Tensor>& results) {
  const auto node = make_node<OpNode>(op, arguments);
  autograd::edge_list edges;
  edges.reserve(op.tensors.size());
  for (const Slot& slot : op.tensors) {
    const bool connected = slot.takes_gradient() && arguments[slot].defined();
    edges.push_back(connected ? autograd::impl::gradient_edge(arguments[slot]) : autograd::Edge());
  }
  node->set_next_edges(std::move(edges));
  for (const Slot& slot : op.results) {
    autograd::set_history(slot.operand.differentiable() ? results[slot.position] : Tensor(), node);
  }
}

void set_tangents(const Op& op, Arguments<Tensor>& arguments, const Operands<Tensor>& results) {
  Groups<Tensor> tangents;
  for (const Slot& slot : op.tensors) {
    Tensor& tensor = arguments[slot];
    if (!tensor.defined() || !tensor._fw_grad(0).defined()) continue;
    tangents[slot.group][slot.position] = tensor._fw_grad(0);
    tensor = tensor._fw_primal(0);
  }
  const Operands<Tensor> derived = Derivatives<Frontend>(op, arguments).jvp(tangents);
  for (int i = 0; i < kMaxOperands; ++i) {
    if (!derived[i].defined()) continue;
    results[i]._set_fw_grad(derived[i].expand_symint(results[i].sym_sizes()), 0,
                            /*is_inplace_op=*/false);
  }
}

}  // namespace

Operands<Tensor> run_autograd(const Op& op, Arguments<Tensor>& arguments,
                              const c10::OperatorHandle& handle, c10::DispatchKeySet keys) {
  const bool recording = at::GradMode::is_enabled();
  int64_t reverse = 0;
  int64_t forward = 0;
  for (const Slot& slot : op.tensors) {
    const Tensor& tensor = arguments[slot];
    if (!tensor.defined() || !slot.takes_gradient()) continue;
    if (recording && tensor.requires_grad()) reverse |= int64_t{1} << slot.position;
    if (tensor._fw_grad(0).defined()) forward |= int64_t{1} << slot.position;
  }
  // Each level of a nested transform adds what it needs, so no saved derivative can be missing.
  if (op.mode == Mode::kValue && op.takes_wanted) arguments.wanted |= reverse | forward;

  Stack stack;
  push_arguments(op, arguments, stack);
  {
    const at::AutoDispatchBelowADInplaceOrView guard;
    handle.redispatchBoxed(keys & c10::after_autograd_keyset, &stack);
  }
  Operands<Tensor> results = pop_results(op, stack);
  for (const Slot& slot : op.results) {
    if (slot.operand.is(kSaved)) arguments[slot] = results[slot.position];
  }
  if (reverse != 0) record_backward(op, arguments, results);
  if (forward != 0) set_tangents(op, arguments, results);
  return results;
}

}  // namespace tensorad::torch_frontend
