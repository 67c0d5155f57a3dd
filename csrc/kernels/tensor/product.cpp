// Runs the matrix products.
#include "kernels/tensor/entry_points.h"
#ifdef __CUDACC__
#include "kernels/tensor/product_cuda.cuh"
#else
#include "kernels/tensor/product_cpu.h"
#endif

namespace tensorad::TENSORAD_TARGET::tensor {
namespace {

// A row's variance becomes its scale, and the weights and biases are widened.
template <class S>
struct FinishNorm {
  using T = Real<S>;

  RowNorm<T> norm;
  Array weight, bias;
  int64_t rows, depth, padded;
  T epsilon;

  TENSORAD_INLINE void operator()(int64_t /*row*/, int64_t i, int /*count*/) const {
    if (i < rows) norm.scales[i] = 1 / sqrt(norm.scales[i] + epsilon);
    if (i >= padded) return;
    norm.weights[i] = i < depth ? read_or_constant<S>(weight.port, i * weight.strides[0]) : 0;
    norm.biases[i] = i < depth ? read_or_constant<S>(bias.port, i * bias.strides[0]) : 0;
  }
};

template <class S>
RowNorm<void> norm_of_rows(const TensorCall& call) {
  using T = Real<S>;
  const int64_t rows = call.size('m');
  const int64_t depth = call.size('k');
  const int64_t padded = divide_up(depth, RowNorm<T>::kPadding) * RowNorm<T>::kPadding;
  T* weights = call.context.allocate<T>(2 * (padded + rows));
  T* means = weights + (2 * padded);
  const RowNorm<T> norm{means, means + rows, weights, weights + padded};

  TensorCall moments{call.context, 0, call.dtype, {.axes = 1}};
  moments.sizes[0] = depth;
  moments.sizes[1] = rows;
  moments.inputs[0] = call.inputs[0];
  const Dtype wide = dtype_of(Role::kStatistic, call.dtype);
  moments.outputs = {Array{{norm.scales, 0, wide}, {0, 1}}, Array{{means, 0, wide}, {0, 1}}};
  reduce_moments(moments);

  FinishNorm<S> finish{norm,
                       call.inputs[3],
                       call.inputs[4],
                       rows,
                       depth,
                       padded,
                       static_cast<T>(call.attributes.parameter)};
  finish.weight.port.constant = 1;
  for_each<1>(call.context, {1, larger(rows, padded), 1}, finish);
  return norm.template as<void>();
}

}  // namespace

void multiply_normalised(const TensorCall& call) {
  if (call.size('m') * call.size('o') == 0) return;
  with_storage(call.dtype, [&]<class S> {
    Product job(call);
    if (job.depth > 0) job.norm = norm_of_rows<S>(call);
    run_product<S>(call.context, job);
  });
}

void multiply_matrices(const TensorCall& call) {
  if (call.size('b') * call.size('m') * call.size('o') == 0) return;
  with_storage(call.dtype, [&]<class S> { run_product<S>(call.context, Product(call)); });
}

}  // namespace tensorad::TENSORAD_TARGET::tensor
