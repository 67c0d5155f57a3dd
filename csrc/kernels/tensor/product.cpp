// Runs the matrix products.
#include "kernels/tensor/entry_points.h"
#ifdef __CUDACC__
#include "kernels/tensor/product_cuda.cuh"
#else
#include "kernels/tensor/product_cpu.h"
#endif

namespace tensorad::TENSORAD_TARGET::tensor {
namespace {

template <class S>
struct WidenAffine {
  RowNorm<Real<S>> norm;
  Port weight, bias;
  int64_t depth;

  TENSORAD_INLINE void operator()(int64_t /*row*/, int64_t k, int /*count*/) const {
    norm.weights[k] = k < depth ? read_or_constant<S>(weight, k) : 0;
    norm.biases[k] = k < depth ? read_or_constant<S>(bias, k) : 0;
  }
};

// The call's inputs are contiguous.
template <class S>
RowNorm<void> norm_of_rows(const TensorCall& call) {
  using T = Real<S>;
  const int64_t rows = call.size('m');
  const int64_t depth = call.size('k');
  const int64_t padded = divide_up(depth, RowNorm<T>::kPadding) * RowNorm<T>::kPadding;
  T* weights = call.context.allocate<T>(2 * (padded + rows));
  T* means = weights + (2 * padded);
  const RowNorm<T> norm{means, means + rows, weights, weights + padded};

  TensorCall moments{
      call.context, 0, call.dtype, {.axes = 1, .parameter = call.attributes.parameter}};
  moments.sizes[0] = depth;
  moments.sizes[1] = rows;
  moments.inputs[0] = call.inputs[0];
  const Dtype wide = dtype_of(Role::kStatistic, call.dtype);
  moments.outputs[0].port = {norm.means, 0, wide};
  moments.outputs[1].port = {norm.scales, 0, wide};
  find_row_moments(moments);

  WidenAffine<S> affine{norm, call.inputs[3].port, call.inputs[4].port, depth};
  affine.weight.constant = 1;
  for_each<1>(call.context, {1, padded, 1}, affine);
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
