// Runs the row programs.
#include "kernels/tensor/entry_points.h"
#ifdef __CUDACC__
#include "kernels/tensor/row_launch.cuh"
#else
#include "kernels/tensor/row_cpu.h"
#endif

namespace tensorad::TENSORAD_TARGET::tensor {

void run_row_program(const TensorCall& call) {
  with_formula<RowPrograms>(call,
                            [&]<class S, class P> { run_rows<S>(call.context, RowJob<P>(call)); });
}

void find_row_moments(const TensorCall& call) {
  with_storage(call.dtype, [&]<class S> { run_rows<S>(call.context, RowJob<RowMoments>(call)); });
}

}  // namespace tensorad::TENSORAD_TARGET::tensor
