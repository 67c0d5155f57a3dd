// The vjp and jvp of every op, written once.
//
// For a list of directions U, write T(U) = f^(n)(x)[U] and B(g, U) = g . f^(n+1)(x)[U, .]. The
// value op is T(), and the family is closed: both are linear in g and in each direction, and a
// derivative by x appends a direction. Beyond the function's order the rules throw.
//
// A Frontend has a Tensor type with defined(), and
//   static Operands<Tensor> call(const Op&, const Arguments<Tensor>&);   results by position
//   static Tensor add(const Tensor&, const Tensor&);
// Gradients have the whole batch shape; the front end sums them to each argument's.
#pragma once

#include <array>
#include <utility>

#include "core/error.h"
#include "rules/op.h"

namespace tensorad {

using GroupMasks = std::array<int64_t, kGroups>;

template <class Frontend>
class Derivatives {
 public:
  using Tensor = typename Frontend::Tensor;

  // `arguments` includes the saved outputs, also for the value op.
  Derivatives(const Op& op, const Arguments<Tensor>& arguments)
      : op_(op), arguments_(arguments), directions_(direction_count(op, arguments)) {}

  // The gradients of the arguments in `needed`, given those of the results.
  [[nodiscard]] Groups<Tensor> vjp(const Operands<Tensor>& grads, const GroupMasks& needed) const {
    Groups<Tensor> gradients;
    if (defined_mask(grads) == 0) return gradients;
    for (int group = 0; group < kGroups; ++group) {
      if (needed[group] == 0) continue;
      Arguments<Tensor> next = arguments_;
      const int64_t shared = group == kCotangents ? 0 : shared_gradients(needed[group]);
      next.wanted = needed[group] & ~shared;
      if (op_.mode != Mode::kBackward) {
        next.tensors[kCotangents] = grads;
        if (group != kInputs) remove_direction(next, group);
        gradients[group] = call(Mode::kBackward, next, directions_ - (group == kInputs ? 0 : 1));
      } else if (group == kCotangents) {
        gradients[group] = call_appending(Mode::kTangent, next, grads);
      } else {
        gradients[group] = along(group, next, grads);
      }
      for (int i = 0; shared >> i != 0; ++i) {
        if ((shared >> i & 1) != 0) gradients[group][i] = gradients[group][added_to(i)];
      }
    }
    return gradients;
  }

  // The tangents of the results, given those of the arguments.
  [[nodiscard]] Operands<Tensor> jvp(const Groups<Tensor>& tangents) const {
    Operands<Tensor> total;
    for (int group = 0; group < kGroups; ++group) {
      if (group == kSavedOutputs || defined_mask(tangents[group]) == 0) continue;
      const Operands<Tensor> term = along(group, arguments_, tangents[group]);
      for (int i = 0; i < kMaxOperands; ++i) {
        if (term[i].defined()) {
          total[i] = total[i].defined() ? Frontend::add(total[i], term[i]) : term[i];
        }
      }
    }
    return total;
  }

 private:
  [[nodiscard]] int added_to(int input) const { return op_.function->inputs[input].added_to; }

  // The needed inputs whose gradient is that of another needed input.
  [[nodiscard]] int64_t shared_gradients(int64_t needed) const {
    int64_t shared = 0;
    for (int i = 0; needed >> i != 0; ++i) {
      if (added_to(i) >= 0) shared |= (needed >> added_to(i) & 1) << i;
    }
    return shared & needed;
  }

  // The op's derivative along a change in one group of its arguments.
  [[nodiscard]] Operands<Tensor> along(int group, Arguments<Tensor> next,
                                       const Operands<Tensor>& change) const {
    const Mode mode = op_.mode == Mode::kBackward ? Mode::kBackward : Mode::kTangent;
    if (group == kInputs) return call_appending(mode, next, change);
    next.tensors[group] = change;
    return call(mode, next, directions_);
  }

  void remove_direction(Arguments<Tensor>& next, int group) const {
    const int last = kDirections + directions_ - 1;
    std::swap(next.tensors[group], next.tensors[last]);
    next.tensors[last] = {};
  }

  Operands<Tensor> call_appending(Mode mode, Arguments<Tensor>& next,
                                  const Operands<Tensor>& direction) const {
    if (directions_ < kMaxOrder) next.tensors[kDirections + directions_] = direction;
    return call(mode, next, directions_ + 1);
  }

  [[nodiscard]] Operands<Tensor> call(Mode mode, const Arguments<Tensor>& next,
                                      int directions) const {
    const int order = directions + (mode == Mode::kBackward ? 1 : 0);
    if (order > op_.function->order) {
      fail(Fault::kUnsupported, op_.function->label, ": derivatives go to order ",
           op_.function->order, ", but one of order ", order, " was asked for");
    }
    return Frontend::call(op_.sibling(mode), next);
  }

  const Op& op_;
  const Arguments<Tensor>& arguments_;
  int directions_;
};

}  // namespace tensorad
