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

}  // namespace tensorad::TENSORAD_TARGET::tensor
