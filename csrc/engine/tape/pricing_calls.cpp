// Records the pricing ops.
#include <tensorad/engine/ops.h>

#include "engine/tape/calls.h"
#include "engine/tape/node.h"
#include "engine/tensor/library.h"
#include "rules/derivatives.h"
#include "rules/execute.h"

namespace tensorad::engine {
namespace detail {
namespace {

struct PricingFrontend {
  using Tensor = engine::Tensor;
  static Operands<Tensor> call(const Op& op, const Arguments<Tensor>& arguments) {
    return detail::call(op, arguments);
  }
  static Tensor add(const Tensor& a, const Tensor& b) { return a + b; }
};

// It has an edge for each tensor argument, and saves those and then the results that its rule
// reads.
class PricingNode final : public Node {
 public:
  PricingNode(const Op& op, const Arguments<Tensor>& arguments) noexcept
      : op_(op), options_(arguments.options), wanted_(arguments.wanted) {}

  [[nodiscard]] std::string_view name() const override { return op_.name; }

  void run(const Step& step) override {
    Arguments<Tensor> arguments{{}, options_, {}, wanted_};
    GroupMasks needed{};
    Operands<Tensor> given;
    for (size_t i = 0; i < edges.size(); ++i) {
      const Slot& slot = op_.tensors[i];
      arguments[slot] = unpack(i);
      if (step.needs(i)) needed[slot.group] |= int64_t{1} << slot.position;
    }
    for (size_t k = 0; k < op_.results.size(); ++k) {
      const Slot& slot = op_.results[k];
      given[slot.position] = step.given[k];
      if (slot.operand.is(kSaved)) arguments[slot] = unpack(edges.size() + k);
    }
    Groups<Tensor> found = Derivatives<PricingFrontend>(op_, arguments).vjp(given, needed);
    for (size_t i = 0; i < edges.size(); ++i)
      step.gradients[i] = std::move(found[op_.tensors[i].group][op_.tensors[i].position]);
  }

 private:
  const Op& op_;
  std::array<int64_t, kMaxOptions> options_;
  int64_t wanted_;
};

void record(const Op& op, const Arguments<Tensor>& arguments, const Operands<Tensor>& results) {
  const size_t count = op.tensors.size();
  const Ref<Node> node = Node::make<PricingNode>(
      count, count + op.results.size(), static_cast<int>(op.results.size()), op, arguments);
  for (size_t i = 0; i < count; ++i) {
    const Tensor& argument = arguments[op.tensors[i]];
    node->save(i, argument);
    if (argument.defined() && op.tensors[i].takes_gradient()) node->edges[i].connect(argument);
  }
  for (size_t k = 0; k < op.results.size(); ++k) {
    const Operand& operand = op.results[k].operand;
    const Tensor& result = results[op.results[k].position];
    if (!result.defined()) continue;
    // Saved results carry no history: the rules differentiate through the inputs alone.
    if (operand.is(kSaved)) node->save(count + k, result.detach());
    if (operand.differentiable()) node->adopt(result, static_cast<int>(k));
  }
}

void check_for_nan(const Op& op, const Arguments<Tensor>& arguments,
                   const Operands<Tensor>& results) {
  Tensors found;
  for (const Slot& slot : op.results) {
    if (slot.operand.differentiable()) found.push_back(results[slot.position]);
  }
  find_anomaly(op.label, arguments.tensors[kInputs], found);
}

}  // namespace

Operands<Tensor> call(const Op& op, Arguments<Tensor> arguments) {
  int64_t needed = 0;
  for (const Slot& slot : op.tensors) {
    if (arguments[slot].defined() && slot.takes_gradient() && is_recorded(arguments[slot]))
      needed |= int64_t{1} << slot.position;
  }
  if (op.mode == Mode::kValue && op.takes_wanted) arguments.wanted |= needed;
  Operands<Tensor> results = execute<Library>(op, arguments, Library::sizes);
  if (needed != 0) record(op, arguments, results);
  if (tape.finds_anomalies) check_for_nan(op, arguments, results);
  return results;
}

// Those that run a user's payoff need PyTorch to trace it.
const Op& find_pricing_op(std::string_view name) {
  const auto found = std::ranges::find(ops(), name, &Op::name);
  if (found == ops().end() || found->takes_text())
    fail(Fault::kValue, "engine: there is no pricing op ", name);
  return *found;
}

}  // namespace detail

Tensors call_pricing_op(std::string_view name, const Tensors& tensors,
                        const std::vector<int64_t>& integers) {
  const Op& op = detail::find_pricing_op(name);
  if (tensors.size() != op.tensors.size() ||
      tensors.size() + integers.size() != op.argument_count()) {
    fail(Fault::kType, op.label, ": it takes ", op.tensors.size(), " tensors and ",
         op.argument_count() - op.tensors.size(), " integers, but got ", tensors.size(), " and ",
         integers.size());
  }
  Arguments<Tensor> arguments;
  for (size_t i = 0; i < tensors.size(); ++i) arguments[op.tensors[i]] = tensors[i];
  std::copy_n(integers.begin(), op.function->options.size(), arguments.options.begin());
  if (op.takes_wanted) arguments.wanted = integers.back();
  const Operands<Tensor> found = detail::call(op, std::move(arguments));
  Tensors results;
  for (const Slot& slot : op.results) results.push_back(found[slot.position]);
  return results;
}

}  // namespace tensorad::engine
