#include <tensorad/engine/autograd.h>
#include <tensorad/engine/ops.h>

#include "engine/tape/node.h"

namespace tensorad::engine {

AnomalyMode::AnomalyMode(bool checks)
    : before_(std::exchange(detail::tape.finds_anomalies, checks)) {}
AnomalyMode::~AnomalyMode() { detail::tape.finds_anomalies = before_; }

void detail::find_anomaly(std::string_view what, std::span<const Tensor> arguments,
                          std::span<const Tensor> results) {
  const NoGrad no_grad;
  const AnomalyMode suspended(false);
  const auto has_nan = [](const Tensor& x) {
    return x.defined() && is_floating(x.dtype()) && sum(ne(x, x)).item<bool>();
  };
  const auto spoiled = std::ranges::find_if(results, has_nan);
  if (spoiled == results.end() || std::ranges::any_of(arguments, has_nan)) return;
  fail(Fault::kValue, "engine: ", what, " made a NaN in its result ", spoiled - results.begin(),
       ", of shape ", spoiled->shape());
}

}  // namespace tensorad::engine
