// Ops on windows that slide along a line: correlation with its gradients, and the largest.
#include "kernels/tensor/entry_points.h"
#ifdef __CUDACC__
#include "kernels/tensor/correlation_cuda.cuh"
#else
#include "kernels/tensor/correlation_cpu.h"
#endif

namespace tensorad::TENSORAD_TARGET::tensor {
namespace {

struct Windows {
  int64_t length, outputs, taps, stride, padding, dilation;

  explicit Windows(const TensorCall& call)
      : length(call.size('l')),
        outputs(call.size('m')),
        taps(call.size('k')),
        stride(call.attributes.stride),
        padding(call.attributes.padding),
        dilation(call.attributes.dilation) {}
};

// A thread owns a window. NaN wins, the last of several; otherwise the first of the largest.
template <class S>
struct Largest : Windows {
  Port x, values, indices;

  TENSORAD_INLINE void operator()(int64_t row, int64_t m, int /*count*/) const {
    const int64_t start = (m * stride) - padding;
    const int64_t first = start + (divide_up(larger<int64_t>(-start, 0), dilation) * dilation);
    Real<S> best = -kInfinity<Real<S>>;
    int64_t index = smaller(first, length - 1);
    for (int64_t i = first; i < smaller(length, start + (taps * dilation)); i += dilation) {
      const Real<S> own = read<S>(x, (row * length) + i);
      if (!(own > best || is_nan(own))) continue;
      best = own;
      index = i;
    }
    write<S>(values, (row * outputs) + m, best);
    static_cast<int64_t*>(indices.data)[(row * outputs) + m] = index;
  }
};

// A thread owns an element, and adds the windows that chose it, in order.
template <class S>
struct Unpooling : Windows {
  Port values, indices, x;

  TENSORAD_INLINE void operator()(int64_t row, int64_t i, int /*count*/) const {
    const int64_t first =
        divide_up(larger<int64_t>(i + padding - ((taps - 1) * dilation), 0), stride);
    double sum = 0;
    for (int64_t m = first; m < outputs && m * stride <= i + padding; ++m) {
      if (static_cast<const int64_t*>(indices.data)[(row * outputs) + m] == i)
        sum += read<S>(values, (row * outputs) + m);
    }
    write<S>(x, (row * length) + i, static_cast<Real<S>>(sum));
  }
};

template <class S>
void sum_weight_gradients(const TensorCall& call, const Correlation& job, const Port& fused) {
  WeightSums sums(call.context, job, kEnoughWeightTasks);
  sums.fused = fused;
  const bool has_terms = call.inputs[1].port.data != nullptr;
  if (has_terms) run_weight_sums<S>(call.context, job, sums);
  sum_rows(call.context, sums.partials, has_terms ? sums.splits : 0, sums.weights,
           call.outputs[1].port);
}

}  // namespace

void correlate(const TensorCall& call) {
  Correlation job(call, call.inputs[0].port, call.outputs[0].port, call.inputs[1].port);
  job.bias = call.inputs[2].port;
  with_storage(call.dtype, [&]<class S> { run_correlation<S>(call.context, job); });
}

// With one channel and one filter in a group, one sweep over the cotangent can give both.
void correlation_gradients(const TensorCall& call) {
  const Port& by_input = call.outputs[0].port;
  const Correlation job(call, call.inputs[1].port, call.inputs[0].port, call.inputs[2].port);
  Correlation transposed = job;
  transposed.transpose();
  const bool wants_both =
      call.attributes.wants(1) && by_input.data != nullptr && job.x.data != nullptr;
  with_storage(call.dtype, [&]<class S> {
    if (kFusesGradients && wants_both && job.is_depthwise()) {
      sum_weight_gradients<S>(call, transposed, by_input);
      return;
    }
    transposed.y = by_input;
    if (call.attributes.wants(0)) run_correlation<S>(call.context, transposed);
    if (call.attributes.wants(1)) sum_weight_gradients<S>(call, job, {});
  });
}

void pool_largest(const TensorCall& call) {
  with_storage(call.dtype, [&]<class S> {
    const Largest<S> kernel{Windows(call), call.inputs[0].port, call.outputs[0].port,
                            call.outputs[1].port};
    for_each<1>(call.context, {call.size('b'), kernel.outputs, kernel.taps}, kernel);
  });
}

void unpool(const TensorCall& call) {
  with_storage(call.dtype, [&]<class S> {
    const Unpooling<S> kernel{Windows(call), call.inputs[0].port, call.inputs[1].port,
                              call.outputs[0].port};
    for_each<1>(call.context,
                {call.size('b'), kernel.length, divide_up(kernel.taps, kernel.stride)}, kernel);
  });
}

}  // namespace tensorad::TENSORAD_TARGET::tensor
