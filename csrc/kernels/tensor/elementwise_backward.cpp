// The gradients of the formulas. One pass writes those of the whole shape, and sums those of inputs
// that were broadcast. Inputs that were broadcast along other axes take a pass of their own.
#include "kernels/tensor/entry_points.h"
#include "kernels/tensor/sums.h"

namespace tensorad::TENSORAD_TARGET::tensor {
namespace {

// Its inputs are the incoming gradient, and then the formula's.
template <class T, class F>
struct Gradients : Summing<T, F::kInputs> {
  using V = Lanes<T>;
  static constexpr int kInputs = F::kInputs + 1;
  static constexpr int kOutputs = F::kInputs;
  static constexpr Role role(int i) { return i == 1 ? F::kFirst : Role::kData; }

  T factor, parameter;
  int written, summed;  // masks of the gradients

  TENSORAD_INLINE void operator()(const V* in, V* out) const {
    unrolled<kOutputs>([&]<int kI> {
      if (((written | summed) >> kI & 1) != 0)
        out[kI] = F::gradient(kI, in[0] * factor, in + 1, V(parameter));
    });
  }

  TENSORAD_INLINE void add(typename Summing<T, kOutputs>::Lane& state, const V* in, V* out,
                           Conditions<T> live, T /*count*/) const {
    (*this)(in, out);
    unrolled<kOutputs>([&]<int kI> {
      // On a GPU an unwanted sum costs less than the choice.
      if (kTeamThreads > 1 || (summed >> kI & 1) != 0) state.add(kI, live, out[kI]);
    });
  }
};

template <class S, class F>
void run_pass(const TensorCall& call, int written, int summed, int64_t axes) {
  using T = Real<S>;
  constexpr int kCount = F::kInputs;
  std::array<Array, (3 * kCount) + 1> operands{call.inputs[0]};
  for (int i = 0; i < kCount; ++i) {
    for (int k = 0; k < kCount; ++k) {
      if (((written | summed) >> i & F::reads(i) >> k & 1) != 0)
        operands[1 + k] = call.inputs[1 + k];
    }
    if ((written >> i & 1) != 0) operands[1 + kCount + i] = call.outputs[i];
    if ((summed >> i & 1) != 0) operands[1 + (2 * kCount) + i] = call.outputs[i];
  }
  round_constants<S, F>(call, &operands[1]);
  const Gradients<T, F> kernel{{},
                               static_cast<T>(mean_scale(call)),
                               static_cast<T>(call.attributes.parameter),
                               written,
                               summed};
  if (summed == 0) {
    map<S>(call, operands.data(), kernel);
  } else if constexpr (kCount > 1) {
    reduce<S>(call, axes, operands.data(), kernel);
  }
}

// A mask of the wanted gradients that are summed over just these axes.
int summed_over(const Attributes& attributes, int count, int64_t axes) {
  int found = 0;
  for (int i = 0; i < count; ++i)
    found |= static_cast<int>(attributes.wants(i) && attributes.summed_axes(i) == axes) << i;
  return found;
}

}  // namespace

void formula_gradients(const TensorCall& call) {
  with_formula<Formulas>(call, [&]<class S, class F> {
    if constexpr (F::kHasKernelOfGradient) {
      int whole = summed_over(call.attributes, F::kInputs, 0);
      int done = whole;
      for (int i = 0; i < F::kInputs; ++i) {
        if (!call.attributes.wants(i) || (done >> i & 1) != 0) continue;
        const int64_t axes = call.attributes.summed_axes(i);
        const int alike = summed_over(call.attributes, F::kInputs, axes);
        run_pass<S, F>(call, std::exchange(whole, 0), alike, axes);
        done |= alike;
      }
      if (whole != 0) run_pass<S, F>(call, whole, 0, 0);
    }
  });
}

}  // namespace tensorad::TENSORAD_TARGET::tensor
