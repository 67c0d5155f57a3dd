// Records the tensor ops.
#include <tensorad/engine/autograd.h>

#include <bit>

#include "engine/tape/frontend.h"
#include "engine/tensor/library.h"
#include "rules/tensor/execute.h"

namespace tensorad::engine::detail {
namespace {

using Record = tensor_rules::Record<Frontend>;

class TensorNode final : public Node {
 public:
  TensorNode(const Request<Library>& request, const Shape& shape, int saves,
             int64_t dropped) noexcept
      : record_(Record::of(request, shape)), saves_(saves), dropped_(dropped) {}

  [[nodiscard]] std::string_view name() const override { return record_.op->name; }

  void run(const Step& step) override {
    Record call = record_;
    size_t place = 0;
    for (unsigned rest = saves_; rest != 0; rest &= rest - 1) {
      const int i = std::countr_zero(rest);
      if (i < kMaxInputs) {
        call.inputs[i] = unpack(place++);
      } else {
        call.outputs[i - kMaxInputs] = with_all_axes(unpack(place++), i - kMaxInputs);
      }
    }
    Outputs given;
    for (int k = 0; k < output_count; ++k) given[k] = with_all_axes(std::move(step.given[k]), k);
    int needed = 0;
    for (size_t i = 0; i < edges.size(); ++i) needed |= static_cast<int>(step.needs(i)) << i;
    Inputs found = rule_of(*call.op).vjp(call, given, needed);
    std::move(found.begin(), found.begin() + edges.size(), step.gradients.begin());
  }

 private:
  // As the rule sees a result or its gradient.
  [[nodiscard]] Tensor with_all_axes(Tensor x, int output) const {
    if (dropped_ == 0 || !x.defined()) return x;
    return x.reshape(operand_shape(record_.op->outputs[output], record_.shape, dropped_));
  }

  Record record_;
  int saves_;
  int64_t dropped_;
};

void record(const Request<Library>& request, const Shape& shape, int needed, int64_t dropped,
            const Outputs& results) {
  const TensorOp& op = request.op;
  const auto& rule = rule_of(op);
  const unsigned saves = rule.saves(request.attributes, needed);
  const auto outputs = static_cast<int>(op.outputs.size());
  const Ref<Node> node =
      Node::make<TensorNode>(std::bit_width(static_cast<unsigned>(needed)), std::popcount(saves),
                             outputs, request, shape, static_cast<int>(saves), dropped);
  for (size_t i = 0; i < node->edges.size(); ++i) {
    if ((needed >> i & 1) != 0) node->edges[i].connect(request.inputs[i]);
  }
  const auto has_history = [&](int k) { return (rule.differentiable >> k & 1) != 0; };
  size_t place = 0;
  for (unsigned rest = saves; rest != 0; rest &= rest - 1) {
    const int i = std::countr_zero(rest);
    const int k = i - kMaxInputs;
    node->save(place++, k < 0 ? request.inputs[i] : results[k], k >= 0 && has_history(k) ? k : -1);
  }
  for (int k = 0; k < outputs; ++k) {
    if (has_history(k) && results[k].defined()) node->adopt(results[k], k);
  }
}

Outputs run_parts(const Request<Library>& request, const Shape& shape, int64_t dropped) {
  const AnomalyMode suspended(false);
  Record whole = Record::of(request, shape);
  whole.inputs = request.inputs;
  Outputs results = rule_of(request.op).parts(whole);
  for (Tensor& result : results) {
    if (dropped != 0 && result.defined())
      result = result.reshape(without_axes(result.shape(), dropped));
  }
  note_rule(request.op.name);
  return results;
}

Inputs with_rising_strides(Inputs inputs) {
  for (Tensor& x : inputs) {
    if (x.defined() && x.state().has_negative_stride) x = x.clone();
  }
  return inputs;
}

}  // namespace

bool is_differentiable(const TensorOp& op) { return rule_of(op).differentiable != 0; }

// NOLINTNEXTLINE(misc-no-recursion): once at most
Outputs call(const TensorOp& op, const Inputs& inputs, const Attributes& attributes,
             const Shape& letters, int64_t dropped) {
  int needed = 0;
  for (size_t i = 0; i < op.inputs.size(); ++i) {
    if (!inputs[i].defined()) continue;
    if (inputs[i].state().has_negative_stride)
      return call(op, with_rising_strides(inputs), attributes, letters, dropped);
    needed |= static_cast<int>(inputs[i].requires_grad()) << i;
  }
  const Tape& own = tape;
  if (needed != 0 && (!own.records || !is_differentiable(op))) needed = 0;
  const Request<Library> request{op, inputs, attributes, letters};
  const Dtype dtype = request.dtype();
  const Shape shape = request.shape();
  const bool runs_parts =
      needed != 0 && (rule_of(op).vjp == nullptr || (needed & ~rule_of(op).covered) != 0);
  Outputs results =
      runs_parts ? run_parts(request, shape, dropped) : execute(request, dtype, shape, dropped);
  if (needed != 0 && !runs_parts) record(request, shape, needed, dropped, results);
  if (own.finds_anomalies) find_anomaly(op.label(), inputs, results);
  return results;
}

}  // namespace tensorad::engine::detail
