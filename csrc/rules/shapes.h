// The shape rule and the option checks of every op, for concrete and symbolic sizes alike.
#pragma once

#include <array>
#include <utility>
#include <vector>

#include "core/error.h"
#include "rules/op.h"

namespace tensorad {

template <class Tensor>
void check_options(const Op& op, const Arguments<Tensor>& arguments) {
  for (size_t i = 0; i < op.function->options.size(); ++i) {
    const Option& option = op.function->options[i];
    const int64_t value = arguments.options[i];
    if (value < option.min || value > option.max) {
      fail(Fault::kValue, op.label, ": ", option.name, " must be from ", option.min, " to ",
           option.max, ", but is ", value);
    }
  }
}

template <class Size>
class Shapes {
 public:
  // `sizes_of(tensor)` gives a random-access range of Size.
  template <class Tensor, class SizesOf>
  Shapes(const Op& op, const Arguments<Tensor>& arguments, SizesOf sizes_of) : op_(op) {
    check_options(op, arguments);
    extents_.fill(1);
    for (size_t axis = 0; axis < op.function->axes.size(); ++axis) {
      const Axis& rule = op.function->axes[axis];
      bound_[axis] = rule.fixed_extent >= 0 || rule.option >= 0;
      if (rule.fixed_extent >= 0) extents_[axis] = rule.fixed_extent;
      if (rule.option >= 0) extents_[axis] = arguments.options[rule.option] + rule.extra;
    }
    // Operands that cannot broadcast fix the extents first, so that errors blame the others.
    for (const bool broadcasts : {false, true}) {
      for (const Slot& slot : op.tensors) {
        if (slot.operand.is(kBroadcasts) != broadcasts) continue;
        if (arguments[slot].defined()) {
          add(slot, sizes_of(arguments[slot]));
        } else if (!slot.operand.is(kOptional)) {
          fail(Fault::kType, op.label, ": ", slot.name, " must be a tensor, but is None");
        }
      }
    }
    for (size_t axis = 0; axis < op.function->axes.size(); ++axis) {
      if (op.function->axes[axis].is_jacobian) bind_jacobian(static_cast<int>(axis), arguments);
    }
  }

  // How many entries of a Jacobian an input has.
  template <class Tensor>
  [[nodiscard]] Size jacobian_entries(const Arguments<Tensor>& arguments, int input) const {
    const Operand& operand = op_.function->inputs[input];
    Size entries = operand.differentiable() && arguments.tensors[kInputs][input].defined() ? 1 : 0;
    for (const int axis : operand.axes) entries = entries * extents_[axis];
    return entries;
  }

  [[nodiscard]] const std::vector<Size>& batch() const { return batch_; }
  [[nodiscard]] const Size& extent(int axis) const { return extents_[axis]; }

  // The whole batch, then the operand's core axes.
  [[nodiscard]] std::vector<Size> of(const Operand& operand) const {
    std::vector<Size> sizes = batch_;
    for (const int axis : operand.axes) sizes.push_back(extents_[axis]);
    return sizes;
  }

 private:
  template <class Sizes>
  void add(const Slot& slot, const Sizes& sizes) {
    const std::vector<int>& axes = slot.operand.axes;
    if (sizes.size() < axes.size()) {
      if (slot.operand.is(kBroadcasts)) return;
      fail(Fault::kValue, op_.label, ": ", slot.name, " must have at least ", axes.size(),
           " dimension(s), but has ", sizes.size());
    }
    const size_t batch_rank = sizes.size() - axes.size();
    for (size_t i = 0; i < axes.size(); ++i) add_core(slot, axes[i], sizes[batch_rank + i]);

    if (batch_rank > batch_.size()) batch_.insert(batch_.begin(), batch_rank - batch_.size(), 1);
    for (size_t i = 0; i < batch_rank; ++i) {
      Size& common = batch_[batch_.size() - batch_rank + i];
      if (sizes[i] == 1) continue;
      if (common == 1) common = sizes[i];
      if (common != sizes[i]) {
        fail(Fault::kValue, op_.label, ": ", slot.name, " has size ", sizes[i], " in dimension ", i,
             ", which does not broadcast with size ", common, " of the other arguments");
      }
    }
  }

  void add_core(const Slot& slot, int axis, const Size& size) {
    if (slot.operand.is(kBroadcasts) && size == 1) return;
    if (!bound_[axis]) bind(axis, size);
    if (size != extents_[axis]) {
      const Axis& named = op_.function->axes[axis];
      fail(Fault::kValue, op_.label, ": ", slot.name, " has ", size, " rows but ", named.owner,
           " has ", extents_[axis], " ", named.unit);
    }
  }

  template <class Tensor>
  void bind_jacobian(int axis, const Arguments<Tensor>& arguments) {
    Size entries = 0;
    for (int input = 0; std::cmp_less(input, op_.function->inputs.size()); ++input) {
      entries = entries + jacobian_entries(arguments, input);
    }
    if (bound_[axis] && extents_[axis] != entries) {
      fail(Fault::kValue, op_.label, ": the saved Jacobian has ", extents_[axis],
           " entries but the inputs have ", entries);
    }
    extents_[axis] = entries;
  }

  void bind(int axis, const Size& size) {
    extents_[axis] = size;
    bound_[axis] = true;
    for (size_t other = 0; other < op_.function->axes.size(); ++other) {
      const Axis& rule = op_.function->axes[other];
      if (rule.follows != axis) continue;
      extents_[other] = (size + (rule.extra + rule.multiple - 1)) / rule.multiple * rule.multiple;
      bound_[other] = true;
    }
  }

  const Op& op_;
  std::vector<Size> batch_;
  std::array<Size, kMaxAxes> extents_;
  std::array<bool, kMaxAxes> bound_{};
};

// A backward op computes only the gradients that were asked for.
template <class Tensor>
bool is_computed(const Op& op, const Arguments<Tensor>& arguments, const Slot& result) {
  return op.mode != Mode::kBackward || ((arguments.wanted >> result.position) & 1) != 0;
}

}  // namespace tensorad
