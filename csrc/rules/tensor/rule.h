// What a front end needs to differentiate a tensor op, and what the rules share.
#pragma once

#include <bit>

#include "rules/tensor/request.h"
#include "rules/tensor/symbol.h"

namespace tensorad::tensor_rules {

// A call, as its rule sees it. Of the tensors, a vjp has only those that it asked to be saved.
template <class F>
struct Record {
  const TensorOp* op;
  Attributes attributes;
  typename F::Shape shape;  // that the inputs broadcast to
  int64_t broadcast = 0;    // as Attributes::summed: the axes along which each input was repeated
  std::array<int, kMaxInputs> ranks{};
  Inputs<F> inputs;
  Outputs<F> outputs;

  [[nodiscard]] int rank() const { return static_cast<int>(shape.size()); }
  [[nodiscard]] const typename F::Size& size(int axis) const { return shape[rank() - 1 - axis]; }
  [[nodiscard]] const typename F::Size& letter(char name) const {
    return shape[kLetters.find(name)];
  }
  [[nodiscard]] int only_axis() const {
    return std::countr_zero(static_cast<uint64_t>(attributes.axes));
  }

  // Without its tensors.
  template <class L>
  static Record of(const Request<L>& request, const typename F::Shape& shape) {
    Record record{&request.op, request.attributes, shape};
    for (int i = 0; i < std::ssize(request.op.inputs) && !request.op.is_shaped(); ++i) {
      if (request.inputs[i].defined()) record.describe(i, L::sizes(request.inputs[i]));
    }
    return record;
  }

  template <class Sizes>
  void describe(int input, const Sizes& own) {
    ranks[input] = static_cast<int>(own.size());
    for (int axis = 0; axis < rank() && input < kMaxOutputs; ++axis) {
      const bool is_single = axis >= ranks[input] || F::known(own[ranks[input] - 1 - axis]) == 1;
      if (is_single && F::known(size(axis)) != 1)
        broadcast |= int64_t{1} << ((kMaxRank * input) + axis);
    }
  }

  // An input's gradient, from one of the call's rank.
  [[nodiscard]] typename F::Tensor fitted(int input, const typename F::Tensor& gradient) const {
    return gradient.defined() ? F::without_leading(gradient, rank() - ranks[input]) : gradient;
  }
};

// In a mask of tensors, the outputs follow the inputs.
inline constexpr int kFirstOutput = 1 << kMaxInputs;

// Where the vjp or the jvp is missing, the op is run as its parts, which have their own.
template <class F>
struct Rule {
  int (*saves)(const Attributes& attributes, int needed) = nullptr;
  Inputs<F> (*vjp)(const Record<F>& call, const Outputs<F>& grads, int needed) = nullptr;
  Outputs<F> (*jvp)(const Record<F>& call, const Inputs<F>& tangents) = nullptr;
  Outputs<F> (*parts)(const Record<F>& call) = nullptr;
  int covered = -1;        // the inputs whose gradients the vjp gives
  int differentiable = 1;  // a mask of the outputs
};

template <int kMask>
int always(const Attributes& /*attributes*/, int /*needed*/) {
  return kMask;
}

template <class F>
typename F::Tensor sum_over(const typename F::Tensor& x, int64_t axes, int64_t is_mean = 0) {
  if (axes == 0) return x;
  return F::call(op_of<formulas::Copy, kSummed>(), {x}, {.axes = axes, .mode = is_mean})[0];
}

// An input as a Symbol, in the dtype that kernels compute in.
template <class F>
Symbol<F> widened(const Record<F>& call, int input, double constant) {
  const auto& x = call.inputs[input];
  if (!x.defined() || call.op->inputs[input].role != Role::kData) return {x, constant};
  return F::cast(x, dtype_of(Role::kStatistic, F::dtype(x)));
}

// The number of elements along some axes. It is a tensor if a compiler has made a size symbolic.
template <class F>
Symbol<F> count_of(const Record<F>& call, int64_t axes, const typename F::Tensor& like) {
  typename F::Size count = 1;
  for (int axis = 0; axis < call.rank(); ++axis) {
    if ((axes >> axis & 1) != 0) count *= call.size(axis);
  }
  if (const auto known = F::known(count)) return static_cast<double>(*known);
  return F::scalar(count, like);
}

}  // namespace tensorad::tensor_rules
