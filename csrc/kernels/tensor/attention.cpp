// Runs attention, and its gradients.
#include "kernels/tensor/attention_passes.h"
#ifdef __CUDACC__
#include "kernels/tensor/attention_hopper.cuh"
#endif

namespace tensorad::TENSORAD_TARGET::tensor {

void attend(const TensorCall& call) {
#ifdef __CUDACC__
  if (suits_hopper(Attention(call))) return attend_on_hopper(call);
#endif
  with_storage(call.dtype, [&]<class S> { attend_by_teams<S>(call); });
}

void attention_gradients(const TensorCall& call) {
#ifdef __CUDACC__
  if (suits_hopper(Attention(call))) return attention_gradients_on_hopper(call);
#endif
  with_storage(call.dtype, [&]<class S> { attention_gradients_by_teams<S>(call); });
}

}  // namespace tensorad::TENSORAD_TARGET::tensor
