// The gradient rules that the tape has.
#pragma once

#include <tensorad/engine/tensor.h>

#include <set>
#include <string>
#include <string_view>

namespace tensorad::engine {

enum class Family : uint8_t { kView, kTensorOp, kPricing };

struct RuleInfo {
  std::string name;  // of the op; one that ends in _backward or _tangent is another's derivative
  Family family;
  std::optional<int> order;  // the highest derivative, if there is one
};

const std::vector<RuleInfo>& rules();

// While it lives, it gathers the names of the rules that this thread applies.
class RuleTrace {
 public:
  RuleTrace();
  RuleTrace(const RuleTrace&) = delete;
  RuleTrace& operator=(const RuleTrace&) = delete;
  ~RuleTrace();

  std::set<std::string, std::less<>> names;

 private:
  RuleTrace* before_;
};

// A pricing op by its name, with the arguments of its schema in torch.ops.tensorad: the tensors,
// and then the integers.
Tensors call_pricing_op(std::string_view name, const Tensors& tensors,
                        const std::vector<int64_t>& integers);

}  // namespace tensorad::engine
