// Runs the correlation over images, and its gradients.
#include "kernels/tensor/image_products.h"

namespace tensorad::TENSORAD_TARGET::tensor {
namespace {

// Unfolding costs about as much as a few filters do directly.
bool suits_products(const ImageCorrelation& job) {
  constexpr int64_t kMostDirectPairs = 16;
  return job.channels * job.filters > kMostDirectPairs && job.batch * job.y_area() > 0;
}

}  // namespace

void correlate_images(const TensorCall& call) {
  ImageCorrelation job(call, call.inputs[0].port, call.outputs[0].port, call.inputs[1].port);
  job.bias = call.inputs[2].port;
  with_storage(call.dtype, [&]<class S> {
    if (suits_products(job)) return ImageProducts<S>(call.context, job).value();
    correlate_directly<S>(call.context, job, false);
  });
}

void image_correlation_gradients(const TensorCall& call) {
  const Port& by_x = call.outputs[0].port;
  const Port& by_weights = call.outputs[1].port;
  ImageCorrelation job(call, call.inputs[1].port, call.inputs[0].port, call.inputs[2].port);
  with_storage(call.dtype, [&]<class S> {
    if (suits_products(job)) return ImageProducts<S>(call.context, job).gradients(by_x, by_weights);
    if (by_x.data != nullptr) correlate_directly<S>(call.context, job.transposed(by_x), true);
    job.weights = by_weights;
    if (by_weights.data != nullptr) sum_weights_directly<S>(call.context, job);
  });
}

}  // namespace tensorad::TENSORAD_TARGET::tensor
