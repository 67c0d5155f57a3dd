// Runs top-k and the partition.
#include "kernels/tensor/entry_points.h"
#ifdef __CUDACC__
#include "kernels/tensor/selection_cuda.cuh"
#else
#include "kernels/tensor/selection_cpu.h"
#endif

namespace tensorad::TENSORAD_TARGET::tensor {
namespace {

template <class S>
Selection<S> selection_of(const TensorCall& call, char chosen) {
  return {
      call.inputs[0].port, call.outputs[0].port, static_cast<int64_t*>(call.outputs[1].port.data),
      call.size('b'),      call.size('l'),       call.size(chosen)};
}

}  // namespace

void select_top(const TensorCall& call) {
  if (call.size('b') * call.size('k') == 0) return;
  with_storage(call.dtype, [&]<class S> {
    run_top(call.context, TopK<S>{selection_of<S>(call, 'k'), call.attributes.mode != 0});
  });
}

void partition_rows(const TensorCall& call) {
  if (call.size('b') == 0) return;
  with_storage(call.dtype, [&]<class S> {
    Port pivots = call.inputs[1].port;
    pivots.constant = call.attributes.parameter;
    if (std::same_as<S, Half>) pivots.constant = rounded_to_half(pivots.constant, call.dtype);
    run_partition(call.context, Partition<S>{selection_of<S>(call, 'l'), pivots,
                                             static_cast<int64_t*>(call.outputs[2].port.data)});
  });
}

}  // namespace tensorad::TENSORAD_TARGET::tensor
