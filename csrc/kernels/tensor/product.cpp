// Runs the matrix products.
#include "kernels/tensor/entry_points.h"
#ifdef __CUDACC__
#include "kernels/tensor/product_cuda.cuh"
#else
#include "kernels/tensor/product_cpu.h"
#endif

namespace tensorad::TENSORAD_TARGET::tensor {

void multiply_matrices(const TensorCall& call) {
  if (call.size('b') * call.size('m') * call.size('o') == 0) return;
  with_storage(call.dtype, [&]<class S> { run_product<S>(call.context, Product(call)); });
}

}  // namespace tensorad::TENSORAD_TARGET::tensor
