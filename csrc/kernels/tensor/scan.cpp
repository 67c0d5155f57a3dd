// Runs the scans.
#include "kernels/tensor/entry_points.h"
#ifdef __CUDACC__
#include "kernels/tensor/scan_cuda.cuh"
#else
#include "kernels/tensor/scan_cpu.h"
#endif

namespace tensorad::TENSORAD_TARGET::tensor {

void cumulative_sum(const TensorCall& call) {
  if (call.count() == 0) return;
  const Scan scan{Lines(call), call.inputs[0].port, call.outputs[0].port,
                  call.attributes.mode != 0};
  with_storage(call.dtype, [&]<class S> { run_scan<S>(call.context, scan); });
}

}  // namespace tensorad::TENSORAD_TARGET::tensor
