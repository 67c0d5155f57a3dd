// The kernels of a pointwise option formula. A lane, or a GPU thread, owns an option.
//
// A Formula has kInputs real inputs, a cost, value<T>(inputs, is_put), and
// gradient<S>(inputs, is_put). Tangents are products with that gradient, and second derivatives
// come from it on dual numbers.
//   kSolves   the value is a Solution, and the gradient also takes its root
//   kWidens   it computes in float64, whatever the tensors hold
#pragma once

#include "core/launch.h"
#include "kernels/options/legs.h"

namespace tensorad::TENSORAD_TARGET {

template <class V>
struct Solution {
  V root;
  V status;
};

namespace pointwise {

// A step moves one packet of every array.
template <class S>
struct AsStored {
  using Computed = S;
  static constexpr int kParts = kPacketParts<S>;

  TENSORAD_INLINE static Packet<S> load(const Source<S>& source, int64_t first, int count) {
    return load_packet(source, first, count);
  }
  TENSORAD_INLINE static void store(Sink<Element<S>> sink, int64_t first, int count,
                                    const Packet<S>& packet) {
    sink.store_packet(first, count, packet);
  }
};

// A step moves one float64 register.
template <class S>
struct Widened {
  using Computed = Double<S>;
  static constexpr int kParts = 1;

  TENSORAD_INLINE static Packet<Computed> load(const Source<S>& source, int64_t first, int count) {
    return {{from_lanes<Computed>([&](int i) { return source[first + smaller(i, count - 1)]; })}};
  }
  TENSORAD_INLINE static void store(Sink<Element<S>> sink, int64_t first, int count,
                                    const Packet<Computed>& packet) {
    for (int i = 0; i < count; ++i) sink.set(first + i, lane(packet.part[0], i));
  }
};

template <class Formula, class S>
struct Operands {
  using Access = std::conditional_t<Formula::kWidens, Widened<S>, AsStored<S>>;
  using C = typename Access::Computed;
  static constexpr int kInputs = Formula::kInputs;

  Source<S> inputs[kInputs];
  Source<int64_t> is_put;
  Source<S> saved;

  explicit Operands(const Call& call)
      : is_put(Source<int64_t>::of(call.inputs[kInputs])),
        saved(fixed_source<S>(call.saved[vanilla::kResult])) {
    for (int k = 0; k < kInputs; ++k) inputs[k] = input_source<S>(call, k);
  }

  template <class Kernel>
  static void run(const Call& call, const Kernel& kernel) {
    for_each<Access::kParts * kWidth<C>>(call.context,
                                         Work{call.batch, call.extent[0], Formula::kCost}, kernel);
  }

  // The options of one step.
  struct Step {
    ByInput<C, kInputs> inputs[Access::kParts];
    Conditions<C> is_put[Access::kParts];
    Packet<C> roots;

    [[nodiscard]] TENSORAD_INLINE ByInput<C, kInputs> gradient(int part) const {
      if constexpr (Formula::kSolves) {
        return Formula::template gradient<C>(inputs[part], is_put[part], primal(roots.part[part]));
      } else {
        return Formula::template gradient<C>(inputs[part], is_put[part]);
      }
    }

    // A row that is masked out, or whose solver failed, gives zero even if it holds NaN.
    [[nodiscard]] TENSORAD_INLINE Lanes<C> weigh(int part, const Lanes<C>& slope,
                                                 const Lanes<C>& weight) const {
      Conditions<C> live = nonzero(weight);
      if constexpr (Formula::kSolves) live = live && is_finite(primal(roots.part[part]));
      return keep(live, slope * weight);
    }
  };

  [[nodiscard]] TENSORAD_INLINE Step load(int64_t row, int64_t first, int count) const {
    Step step{};
    TENSORAD_UNROLL
    for (int k = 0; k < kInputs; ++k) {
      const Packet<C> packet = Access::load(inputs[k].row(row), first, count);
      TENSORAD_UNROLL
      for (int i = 0; i < Access::kParts; ++i) step.inputs[i][k] = packet.part[i];
    }
    const Source<int64_t> kinds = is_put.row(row);
    TENSORAD_UNROLL
    for (int i = 0; i < Access::kParts; ++i) {
      const auto of_lane = [&](int j) { return kinds[first + smaller(i + j, count - 1)] != 0; };
      step.is_put[i] =
          kinds.varies ? nonzero(from_lanes<Element<C>>(of_lane)) : Conditions<C>(kinds[0] != 0);
    }
    if constexpr (Formula::kSolves) step.roots = Access::load(saved.row(row), first, count);
    return step;
  }
};

template <class Formula, class S>
struct Value {
  using Own = Operands<Formula, S>;
  using Access = typename Own::Access;
  using C = typename Own::C;

  Own operands;
  Sink<S> results;
  Sink<int32_t> statuses;

  static void launch(const Call& call) {
    Own::run(call, Value{Own(call), result_sink<S>(call, vanilla::kResult),
                         Sink<int32_t>::of(call.results[vanilla::kStatus])});
  }

  TENSORAD_INLINE void operator()(int64_t row, int64_t first, int count) const {
    const auto step = operands.load(row, first, count);
    Packet<C> result;
    TENSORAD_UNROLL
    for (int i = 0; i < Access::kParts; ++i) {
      const auto value = Formula::template value<C>(step.inputs[i], step.is_put[i]);
      if constexpr (Formula::kSolves) {
        result.part[i] = value.root;
        for (int j = 0; j < kWidth<C> && i + j < count; ++j) {
          statuses.row(row).set(first + i + j, lane(value.status, j));
        }
      } else {
        result.part[i] = value;
      }
    }
    Access::store(results.row(row), first, count, result);
  }
};

template <class Formula, class S>
struct Backward {
  using Own = Operands<Formula, S>;
  using Access = typename Own::Access;

  Own operands;
  Source<S> cotangent;
  Sink<Element<S>> gradients[Own::kInputs] = {};

  static void launch(const Call& call) {
    Backward kernel{Own(call), fixed_source<S>(call.cotangents[vanilla::kResult])};
    for (int k = 0; k < Own::kInputs; ++k) kernel.gradients[k] = result_sink<S>(call, k);
    Own::run(call, kernel);
  }

  TENSORAD_INLINE void operator()(int64_t row, int64_t first, int count) const {
    const auto step = operands.load(row, first, count);
    const auto weights = Access::load(cotangent.row(row), first, count);
    Packet<typename Own::C> results[Own::kInputs];
    TENSORAD_UNROLL
    for (int i = 0; i < Access::kParts; ++i) {
      const auto gradient = step.gradient(i);
      TENSORAD_UNROLL
      for (int k = 0; k < Own::kInputs; ++k) {
        results[k].part[i] = step.weigh(i, gradient[k], weights.part[i]);
      }
    }
    TENSORAD_UNROLL
    for (int k = 0; k < Own::kInputs; ++k) {
      if (gradients[k]) Access::store(gradients[k].row(row), first, count, results[k]);
    }
  }
};

// The gradient times the last direction. At second order, the inputs carry the first.
template <class Formula, class S>
struct Tangent {
  using Own = Operands<Formula, S>;
  using Access = typename Own::Access;

  Own operands;
  Sink<double> tangents;
  Source<S> direction[Own::kInputs] = {};

  static void launch(const Call& call) {
    Tangent kernel{Own(call), result_sink<S>(call, vanilla::kResult)};
    for (int k = 0; k < Own::kInputs; ++k) {
      kernel.direction[k] = fixed_source<S>(call.directions[kDepth<S>][k]);
    }
    Own::run(call, kernel);
  }

  TENSORAD_INLINE void operator()(int64_t row, int64_t first, int count) const {
    const auto step = operands.load(row, first, count);
    Packet<S> result{};
    TENSORAD_UNROLL
    for (int i = 0; i < Access::kParts; ++i) {
      const auto gradient = step.gradient(i);
      TENSORAD_UNROLL
      for (int k = 0; k < Own::kInputs; ++k) {
        const Packet<S> change = Access::load(direction[k].row(row), first, count);
        result.part[i] += step.weigh(i, gradient[k], change.part[i]);
      }
    }
    Access::store(tangents.row(row), first, count, result);
  }
};

template <class Formula>
struct Kernels {
  template <class S>
  using ValueOf = Value<Formula, S>;
  template <class S>
  using BackwardOf = Backward<Formula, S>;
};

}  // namespace pointwise

template <class Formula>
void dispatch_formula(const Call& call) {
  using Kernels = pointwise::Kernels<Formula>;
  if (is_plain(call)) {
    dispatch_plain<Kernels::template ValueOf, Kernels::template BackwardOf>(call);
  } else if constexpr (kHasDualKernels) {
    if (call.mode == Mode::kBackward) {
      pointwise::Backward<Formula, Dual<double>>::launch(call);
    } else if (call.order == 1) {
      pointwise::Tangent<Formula, double>::launch(call);
    } else {
      pointwise::Tangent<Formula, Dual<double>>::launch(call);
    }
  }
}

}  // namespace tensorad::TENSORAD_TARGET
