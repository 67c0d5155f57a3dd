#include "rules/op.h"

#include <utility>

#include "kernels/bonds/operands.h"
#include "kernels/montecarlo/operands.h"
#include "kernels/options/operands.h"

namespace tensorad {
namespace {

const std::vector<Signature>& functions() {
  static const std::vector<Signature> all = [] {
    std::vector<Signature> list = bond_signatures();
    for (Signature& function : monte_carlo_signatures()) list.push_back(std::move(function));
    for (Signature& function : option_signatures()) list.push_back(std::move(function));
    return list;
  }();
  return all;
}

// Adds a slot for each operand that `adapt` accepts, after letting it change the operand's traits.
template <class Adapt>
void add_slots(std::vector<Slot>& slots, const std::vector<Operand>& operands, int group,
               const std::string& prefix, Adapt adapt) {
  for (int position = 0; std::cmp_less(position, operands.size()); ++position) {
    Operand operand = operands[position];
    if (adapt(operand)) slots.push_back({prefix + operand.name, group, position, operand});
  }
}

bool as_is(Operand& /*operand*/) { return true; }

bool if_saved(Operand& operand) { return operand.is(kSaved); }

// A tangent or gradient of this operand.
bool as_derivative(Operand& operand) {
  if (!operand.differentiable()) return false;
  operand.traits = kOptional | (operand.traits & kBroadcasts);
  return true;
}

Op make_op(const Signature& function, Mode mode, int index) {
  Op op{&function, mode, index, function.name, function.label, {}, {}, function.saves_jacobian};
  if (mode == Mode::kValue) {
    add_slots(op.tensors, function.inputs, kInputs, "", as_is);
    add_slots(op.results, function.outputs, kSavedOutputs, "", as_is);
    return op;
  }

  const bool backward = mode == Mode::kBackward;
  op.name = (op.name.starts_with('_') ? "" : "_") + op.name + (backward ? "_backward" : "_tangent");
  op.label += backward ? " (backward)" : " (tangent)";
  op.takes_wanted = backward;
  add_slots(op.tensors, function.inputs, kInputs, "", as_is);
  add_slots(op.tensors, function.outputs, kSavedOutputs, "saved_", if_saved);
  if (backward) add_slots(op.tensors, function.outputs, kCotangents, "grad_", as_derivative);
  const int directions = function.order - (backward ? 1 : 0);
  for (int i = 0; i < directions; ++i) {
    add_slots(op.tensors, function.inputs, kDirections + i, i == 0 ? "u_" : "v_", as_derivative);
  }
  add_slots(op.results, backward ? function.inputs : function.outputs,
            backward ? kInputs : kSavedOutputs, "d_", as_derivative);
  return op;
}

}  // namespace

const std::vector<Op>& ops() {
  static const std::vector<Op> all = [] {
    std::vector<Op> list;
    for (const Signature& function : functions()) {
      for (const Mode mode : {Mode::kValue, Mode::kTangent, Mode::kBackward}) {
        if (function.order == 0 && mode != Mode::kValue) break;
        list.push_back(make_op(function, mode, static_cast<int>(list.size())));
      }
    }
    return list;
  }();
  return all;
}

const Op& Op::sibling(Mode other) const {
  return ops()[index - static_cast<int>(mode) + static_cast<int>(other)];
}

}  // namespace tensorad
