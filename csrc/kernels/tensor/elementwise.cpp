// The values of the formulas, and their sums over some axes.
#include "kernels/tensor/entry_points.h"
#include "kernels/tensor/sums.h"
#include "kernels/tensor/transpose.h"

namespace tensorad::TENSORAD_TARGET::tensor {
namespace {

template <class T, class F>
struct Value {
  static constexpr int kInputs = F::kInputs;
  static constexpr int kOutputs = 1;
  static constexpr Role role(int i) {
    if (i == kInputs) return F::kResult;
    return i == 0 ? F::kFirst : Role::kData;
  }

  T parameter;

  TENSORAD_INLINE void operator()(const Lanes<T>* in, Lanes<T>* out) const {
    out[0] = F::value(in, Lanes<T>(parameter));
  }
};

template <class T, class F>
struct SummedValue : Summing<T, 1> {
  static constexpr int kInputs = F::kInputs;
  static constexpr int kOutputs = 0;
  static constexpr Role role(int /*i*/) { return Role::kData; }

  TENSORAD_INLINE static void add(typename Summing<T, 1>::Lane& state, const Lanes<T>* in,
                                  Lanes<T>* /*out*/, Conditions<T> live, T /*count*/) {
    state.add(0, live, F::value(in, Lanes<T>()));
  }
};

}  // namespace

void map_formula(const TensorCall& call) {
  with_formula<Formulas>(call, [&]<class S, class F> {
    if constexpr (std::same_as<F, Copy>) {
      if (copy_by_tiles<S>(call)) return;
    }
    auto operands = operands_of<F::kInputs, 1>(call);
    round_constants<S, F>(call, operands.data());
    map<S>(call, operands.data(),
           Value<Real<S>, F>{static_cast<Real<S>>(call.attributes.parameter)});
  });
}

void sum_formula(const TensorCall& call) {
  with_formula<SummedFormulas>(call, [&]<class S, class F> {
    reduce<S>(call, call.attributes.axes, operands_of<F::kInputs, 1>(call).data(),
              SummedValue<Real<S>, F>{{mean_scale(call)}});
  });
}

}  // namespace tensorad::TENSORAD_TARGET::tensor
