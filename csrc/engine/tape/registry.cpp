#include "engine/tape/calls.h"
#include "engine/tape/moves.h"

namespace tensorad::engine {

const std::vector<RuleInfo>& rules() {
  static const std::vector<RuleInfo> all = [] {
    std::vector<RuleInfo> list;
    list.reserve(detail::kMoveNames.size() + tensor_ops().size());
    for (const std::string_view name : detail::kMoveNames)
      list.push_back({std::string(name), Family::kView, {}});
    for (const TensorOp& op : tensor_ops()) {
      // The rule "copy" serves every dtype, so that of "_copy" is never recorded.
      if (detail::is_differentiable(op) && op.name != "_copy")
        list.push_back({op.name, Family::kTensorOp, {}});
    }
    for (const Op& op : ops()) {
      const int order = op.function->order - (op.mode == Mode::kValue ? 0 : 1);
      if (order > 0 && !op.takes_text()) list.push_back({op.name, Family::kPricing, order});
    }
    return list;
  }();
  return all;
}

RuleTrace::RuleTrace() : before_(std::exchange(detail::tape.trace, this)) {}

RuleTrace::~RuleTrace() {
  detail::tape.trace = before_;
  if (before_ != nullptr) before_->names.merge(names);
}

}  // namespace tensorad::engine
