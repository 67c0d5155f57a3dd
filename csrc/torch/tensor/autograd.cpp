// Attaches the tensor rules to PyTorch, as ../autograd.cpp does those of the pricing ops.
#include <ATen/core/LegacyTypeDispatch.h>

#include <mutex>
#include <string>
#include <utility>

#include "rules/tensor/table.h"
#include "torch/nodes.h"
#include "torch/tensor/frontend.h"

namespace tensorad::torch_frontend {
namespace {

using Record = tensor_rules::Record<TensorFrontend>;
using Rule = tensor_rules::Rule<TensorFrontend>;

const Rule& rule_of(const TensorOp& op) { return tensor_rules::rule_of<TensorFrontend>(op); }

Record record_of(const TensorOp& op, const TensorArguments& arguments) {
  const Request<Aten> request = arguments.request(op);
  static_cast<void>(request.dtype());  // for its errors
  return Record::of(request, request.shape());
}

// Between the caller's results and those that the rules see. Axes count from the last.
Tensor with_axes(Tensor x, int64_t axes) {
  for (int axis = 0; x.defined() && axes >> axis != 0; ++axis) {
    if ((axes >> axis & 1) != 0) x = x.unsqueeze(-1 - axis);
  }
  return x;
}

Tensor squeezed(Tensor x, int64_t axes) {
  for (int axis = kMaxRank - 1; x.defined() && axis >= 0; --axis) {
    if ((axes >> axis & 1) != 0) x = x.squeeze(-1 - axis);
  }
  return x;
}

class TensorNode final : public autograd::TraceableFunction {
 public:
  // A rule with one result broadcasts it, so it does not miss leading axes.
  TensorNode(Record record, int64_t dropped) : record_(std::move(record)), dropped_(dropped) {
    const bool broadcasts = record_.op->outputs.size() == 1;
    for (int axis = record_.rank() - 1; broadcasts && axis >= 0 && dropped_ >> axis != 0; --axis)
      dropped_ -= int64_t{1} << axis;
  }

  [[nodiscard]] std::string name() const override {
    return "tensorad::" + record_.op->name + "::Backward";
  }

  // Once the results have their history and their tangents.
  void save(int mask, const TensorArguments& arguments, const TensorResults& results) {
    for (int i = 0; i < kMaxInputs + kMaxOutputs; ++i) {
      if ((mask >> i & 1) == 0) continue;
      saved_[i] =
          autograd::SavedVariable(i < kMaxInputs ? arguments.inputs[i] : results[i - kMaxInputs],
                                  /*is_output=*/i >= kMaxInputs);
    }
  }

  void release_variables() override {
    const std::scoped_lock lock(mutex_);
    for (autograd::SavedVariable& variable : saved_) variable.reset_data();
  }

 protected:
  autograd::variable_list apply(autograd::variable_list&& grads) override {
    const std::scoped_lock lock(mutex_);
    int needed = 0;
    for (uint32_t i = 0; i < num_outputs(); ++i)
      needed |= static_cast<int>(task_should_compute_output(i)) << i;
    TensorResults given;
    std::ranges::move(grads, given.begin());
    if (needed == 0 || std::ranges::none_of(given, &Tensor::defined))
      return autograd::variable_list(num_outputs());
    Record call = record_;
    for (int i = 0; i < kMaxInputs; ++i) call.inputs[i] = saved_[i].unpack();
    for (int k = 0; k < kMaxOutputs; ++k) {
      call.outputs[k] = with_axes(saved_[kMaxInputs + k].unpack(getptr()), dropped_);
      given[k] = with_axes(std::move(given[k]), dropped_);
    }
    auto gradients = translating_errors([&] { return rule_of(*call.op).vjp(call, given, needed); });
    return {gradients.begin(), gradients.begin() + num_outputs()};
  }

 private:
  Record record_;
  int64_t dropped_;
  std::array<autograd::SavedVariable, kMaxInputs + kMaxOutputs> saved_;
};

void set_tangents(const Rule& rule, Record call, const TensorArguments& arguments,
                  const TensorResults& results) {
  const auto* computed = std::ranges::find_if(results, &Tensor::defined);
  if (computed == results.end()) return;
  std::array<Tensor, kMaxInputs> tangents;
  for (int i = 0; i < kMaxInputs; ++i) {
    const Tensor& input = arguments.inputs[i];
    if (input.defined()) tangents[i] = input._fw_grad(0);
    call.inputs[i] = tangents[i].defined() ? input._fw_primal(0) : input;
    if (tangents[i].defined())
      tangents[i] = tangents[i].to(computed->device(), input.scalar_type());
  }
  for (int k = 0; k < kMaxOutputs; ++k)
    call.outputs[k] = with_axes(results[k], arguments.dropped());
  TensorResults derived = rule.jvp(call, tangents);
  for (int k = 0; k < kMaxOutputs; ++k) {
    if (!derived[k].defined()) continue;
    derived[k] = squeezed(std::move(derived[k]), arguments.dropped());
    // A result must not share its tangent with an input, or a later change to it would reach both.
    const bool is_shared =
        std::ranges::any_of(tangents, [&](const Tensor& x) { return x.is_same(derived[k]); });
    results[k]._set_fw_grad(is_shared || derived[k].is_view() ? derived[k].clone() : derived[k], 0,
                            /*is_inplace_op=*/false);
  }
}

}  // namespace

TensorResults run_tensor_parts(const TensorOp& op, TensorArguments& arguments,
                               c10::DispatchKeySet /*keys*/) {
  Record call = record_of(op, arguments);
  call.inputs = arguments.inputs;
  TensorResults results = rule_of(op).parts(call);
  for (Tensor& result : results) result = squeezed(std::move(result), arguments.dropped());
  return results;
}

TensorResults run_tensor_autograd(const TensorOp& op, TensorArguments& arguments,
                                  c10::DispatchKeySet keys) {
  const Rule& rule = rule_of(op);
  int reverse = 0;
  bool forward = false;
  for (size_t i = 0; i < op.inputs.size() && rule.differentiable != 0; ++i) {
    const Tensor& input = arguments.inputs[i];
    if (!input.defined()) continue;
    reverse |= static_cast<int>(input.requires_grad() && at::GradMode::is_enabled()) << i;
    forward = forward || input._fw_grad(0).defined();
  }
  const int covered = rule.vjp != nullptr ? rule.covered : 0;
  if ((reverse & ~covered) != 0 || (forward && rule.jvp == nullptr))
    return run_tensor_parts(op, arguments, keys);

  TensorResults results = [&] {
    const at::AutoDispatchBelowADInplaceOrView guard;
    return call_tensor_op(op, arguments, keys & c10::after_autograd_keyset);
  }();
  if (reverse == 0) {
    if (forward) set_tangents(rule, record_of(op, arguments), arguments, results);
    return results;
  }
  const auto node = make_node<TensorNode>(record_of(op, arguments), arguments.dropped());
  autograd::edge_list edges(op.inputs.size());
  for (size_t i = 0; i < edges.size(); ++i) {
    if ((reverse >> i & 1) != 0) edges[i] = autograd::impl::gradient_edge(arguments.inputs[i]);
  }
  node->set_next_edges(std::move(edges));
  for (size_t k = 0; k < op.outputs.size(); ++k)
    autograd::set_history((rule.differentiable >> k & 1) != 0 ? results[k] : Tensor(), node);
  if (forward) set_tangents(rule, record_of(op, arguments), arguments, results);
  node->save(rule.saves(arguments.attributes, reverse), arguments, results);
  return results;
}

}  // namespace tensorad::torch_frontend
