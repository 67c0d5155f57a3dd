// Runs the correlation over images, and its gradients.
#include "kernels/tensor/image_direct.h"
#ifdef __CUDACC__
#include "kernels/tensor/image_products_cuda.cuh"
#include "kernels/tensor/image_small.cuh"
#else
#include "kernels/tensor/image_products_cpu.h"
#endif

namespace tensorad::TENSORAD_TARGET::tensor {
namespace {

// Rearranging for a product costs about as much as a few filters do directly.
bool suits_products(const ImageCorrelation& job) {
  constexpr int64_t kMostDirectPairs = 16;
#ifdef __CUDACC__
  if (!fits_products(job)) return false;
#endif
  return job.channels * job.filters > kMostDirectPairs && job.batch * job.y_area() > 0;
}

template <class S>
void correlate_by_taps(const Context& context, const ImageCorrelation& job) {
#ifdef __CUDACC__
  if (correlate_small<S>(context, job)) return;
#endif
  correlate_directly<S>(context, job);
}

template <class S>
void sum_weights_by_taps(const Context& context, const ImageCorrelation& job) {
#ifdef __CUDACC__
  if (sum_small_weights<S>(context, job)) return;
#endif
  sum_weights_directly<S>(context, job);
}

}  // namespace

void correlate_images(const TensorCall& call) {
  ImageCorrelation job(call, call.inputs[0].port, call.outputs[0].port, call.inputs[1].port);
  job.bias = call.inputs[2].port;
  with_storage(call.dtype, [&]<class S> {
    if (suits_products(job)) return ImageProducts<S>(call.context, job).value();
    correlate_by_taps<S>(call.context, job);
  });
}

void image_correlation_gradients(const TensorCall& call) {
  const Port& by_x = call.outputs[0].port;
  const Port& by_weights = call.outputs[1].port;
  if (by_x.data == nullptr && by_weights.data == nullptr) return;
  ImageCorrelation job(call, call.inputs[1].port, call.inputs[0].port, call.inputs[2].port);
  with_storage(call.dtype, [&]<class S> {
    if (suits_products(job)) return ImageProducts<S>(call.context, job).gradients(by_x, by_weights);
    if (by_x.data != nullptr) correlate_by_taps<S>(call.context, job.transposed(by_x));
    job.weights = by_weights;
    if (by_weights.data != nullptr) sum_weights_by_taps<S>(call.context, job);
  });
}

}  // namespace tensorad::TENSORAD_TARGET::tensor
