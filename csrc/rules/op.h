// The ops that a front end registers. Each function f gives three: f itself, _f_tangent and
// _f_backward. Their arguments are derived from the function's signature.
#pragma once

#include <array>
#include <cstdint>
#include <string>
#include <vector>

#include "core/signature.h"

namespace tensorad {

enum Group : uint8_t {
  kInputs,
  kSavedOutputs,
  kCotangents,
  kDirections,  // kMaxOrder groups, by input position
  kGroups = kDirections + kMaxOrder,
};

// A tensor argument or result of an op, and its place among the function's operands.
struct Slot {
  std::string name;
  int group;
  int position;
  Operand operand;

  // A saved output is a function of the inputs, so their gradients already account for it.
  [[nodiscard]] bool takes_gradient() const {
    return group != kSavedOutputs && operand.differentiable();
  }
};

// The arguments are the tensors, the function's options, and then any text and `wanted`.
struct Op {
  const Signature* function;
  Mode mode;
  int index;  // in ops()
  std::string name;
  std::string label;
  std::vector<Slot> tensors;
  std::vector<Slot> results;
  bool takes_wanted;

  [[nodiscard]] const Op& sibling(Mode other) const;
  [[nodiscard]] bool takes_text() const { return function->text != nullptr; }
  [[nodiscard]] size_t argument_count() const {
    return tensors.size() + function->options.size() + (takes_text() ? 1 : 0) +
           (takes_wanted ? 1 : 0);
  }
};

const std::vector<Op>& ops();

template <class Tensor>
using Operands = std::array<Tensor, kMaxOperands>;
template <class Tensor>
using Groups = std::array<Operands<Tensor>, kGroups>;

// The arguments of any of a function's ops. Each op reads the groups that it has slots for.
template <class Tensor>
struct Arguments {
  Groups<Tensor> tensors;
  std::array<int64_t, kMaxOptions> options{};
  std::string text{};
  int64_t wanted = 0;

  Tensor& operator[](const Slot& slot) { return tensors[slot.group][slot.position]; }
  const Tensor& operator[](const Slot& slot) const { return tensors[slot.group][slot.position]; }
};

// Bit i is set if operand i is defined.
template <class Tensor>
int64_t defined_mask(const Operands<Tensor>& operands) {
  int64_t mask = 0;
  for (int i = 0; i < kMaxOperands; ++i) mask |= int64_t{operands[i].defined()} << i;
  return mask;
}

// How many directions the op differentiates along. A tangent op always has one.
template <class Tensor>
int direction_count(const Op& op, const Arguments<Tensor>& arguments) {
  int count = kMaxOrder;
  while (count > 0 && defined_mask(arguments.tensors[kDirections + count - 1]) == 0) --count;
  return op.mode == Mode::kTangent && count == 0 ? 1 : count;
}

}  // namespace tensorad
