// From a pricing function's arguments to tensors of one dtype, and the call of its op.
#pragma once

#include "engine/ops/arguments.h"

namespace tensorad::engine::detail {

// What a number must be. The kernels give NaN for a tensor that breaks the same rule.
enum class Range : uint8_t { kFinite, kNotNegative, kPositive, kUpToOne };

struct Named {
  const char* name;
  Numeric value;
  Range range = Range::kFinite;
};

class Placement {
 public:
  // The tensors among the arguments, and the others, decide. With none, it is float64 on the CPU.
  Placement(const char* label, const std::vector<Named>& arguments, const Tensors& others = {});

  // A number stays on the host, and reaches a GPU's kernel by value.
  [[nodiscard]] Tensor operator()(const Named& argument) const;
  [[nodiscard]] Tensor operator()(const Tensor& x) const { return x.defined() ? x.to(dtype) : x; }
  [[nodiscard]] Tensors operator()(const std::vector<Named>& arguments) const;
  [[nodiscard]] Tensor on_device(const Named& argument) const {
    return (*this)(argument).to(device);
  }

  const char* label;
  Dtype dtype;
  Device device;
};

// The inputs, the options and the results are by position.
Operands<Tensor> run(const Op& op, const Tensors& inputs, const std::vector<int64_t>& options = {});

}  // namespace tensorad::engine::detail
