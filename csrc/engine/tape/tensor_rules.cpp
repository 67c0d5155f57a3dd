// The one place where the tensor rules are compiled for the engine.
#include "engine/tape/frontend.h"
#include "rules/tensor/table.h"

namespace tensorad::engine::detail {

const tensor_rules::Rule<Frontend>& rule_of(const TensorOp& op) {
  return tensor_rules::rule_of<Frontend>(op);
}

}  // namespace tensorad::engine::detail
