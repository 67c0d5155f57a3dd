#include "engine/pricing/placement.h"

#include <cmath>

namespace tensorad::engine::detail {

Placement::Placement(const char* label, const std::vector<Named>& arguments, const Tensors& others)
    : label(label) {
  Tensors all = others;
  for (const Named& argument : arguments) all.push_back(argument.value.tensor);
  dtype = common_dtype(all).value_or(Dtype::kFloat64);
  for (const Tensor& x : all) {
    if (x.defined() && device.is_cpu()) device = x.device();
  }
}

Tensor Placement::operator()(const Named& argument) const {
  if (argument.value.tensor.defined()) return (*this)(argument.value.tensor);
  const double x = argument.value.number;
  const std::array holds{true, x >= 0, x > 0, std::abs(x) <= 1};
  constexpr std::array kRules{"finite", "finite and not negative", "finite and positive",
                              "from -1 to 1"};
  const auto rule = static_cast<int>(argument.range);
  if (!std::isfinite(x) || !holds[rule])
    fail(Fault::kValue, label, ": ", argument.name, " must be ", kRules[rule], ", but is ", x);
  return scalar(x, {dtype});
}

Tensors Placement::operator()(const std::vector<Named>& arguments) const {
  Tensors tensors;
  for (const Named& argument : arguments) tensors.push_back((*this)(argument));
  return tensors;
}

Operands<Tensor> run(const Op& op, const Tensors& inputs, const std::vector<int64_t>& options) {
  Arguments<Tensor> arguments;
  std::ranges::copy(inputs, arguments.tensors[kInputs].begin());
  std::ranges::copy(options, arguments.options.begin());
  return call(op, std::move(arguments));
}

}  // namespace tensorad::engine::detail
