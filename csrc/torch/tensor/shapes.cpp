// The shape of a tensor op's call, and those of its operands. Sizes may be symbolic.
#include <algorithm>

#include "torch/tensor/stack.h"

namespace tensorad::torch_frontend {
namespace {

bool is_one(const c10::SymInt& size) { return TORCH_GUARD_OR_FALSE(size.sym_eq(1)); }

c10::SymDimVector broadcast_shape(const TensorOp& op, const TensorArguments& arguments) {
  c10::SymDimVector shape;
  for (size_t i = 0; i < op.inputs.size(); ++i) {
    if (!arguments.inputs[i].defined()) continue;
    const c10::SymIntArrayRef own = arguments.inputs[i].sym_sizes();
    if (own.size() > shape.size()) shape.insert(shape.begin(), own.size() - shape.size(), 1);
    const int64_t single = collapsed_axes(op.inputs[i].extent, arguments.attributes.axes);
    for (size_t axis = 0; axis < own.size(); ++axis) {
      const c10::SymInt& size = own[own.size() - 1 - axis];
      c10::SymInt& whole = shape[shape.size() - 1 - axis];
      if (is_one(size)) continue;
      if (is_one(whole)) whole = size;
      if ((single >> std::min<size_t>(axis, 63) & 1) == 0 &&
          size.sym_eq(whole).expect_true(__FILE__, __LINE__))
        continue;
      fail(Fault::kValue, op.label(), ": the shapes do not broadcast: a tensor of shape ", own,
           " has size ", size, " on axis -", axis + 1, ", where ",
           (single >> std::min<size_t>(axis, 63) & 1) != 0 ? c10::SymInt(1) : whole, " is needed");
    }
  }
  op.check_attributes(arguments.attributes, static_cast<int>(shape.size()));
  return shape;
}

c10::SymDimVector letter_sizes(const TensorOp& op, const TensorArguments& arguments) {
  c10::SymDimVector sizes = arguments.sizes;
  std::string known = op.given + '1';
  for (const char letter : op.given) {
    const c10::SymInt& size = sizes[kLetters.find(letter)];
    if (!size.sym_ge(0).expect_true(__FILE__, __LINE__))
      fail(Fault::kValue, op.label(), ": the size ", letter, " must not be negative, but is ",
           size);
  }
  for (size_t i = 0; i < op.inputs.size(); ++i) {
    if (!arguments.inputs[i].defined()) continue;
    const TensorOperand& operand = op.inputs[i];
    const c10::SymIntArrayRef own = arguments.inputs[i].sym_sizes();
    bool fits = own.size() == operand.letters.size();
    for (size_t axis = 0; fits && axis < own.size(); ++axis) {
      const char letter = operand.letters[axis];
      if (known.find(letter) == std::string::npos) sizes[kLetters.find(letter)] = own[axis];
      known += letter;
      fits = own[axis]
                 .sym_eq(letter == '1' ? c10::SymInt(1) : sizes[kLetters.find(letter)])
                 .expect_true(__FILE__, __LINE__);
    }
    if (fits) continue;
    fail(Fault::kValue, op.label(), ": ", operand.name, " must have the axes ", operand.letters,
         ", of sizes ", c10::SymIntArrayRef(operand_shape(operand, sizes, 0)), ", but has shape ",
         own);
  }
  return sizes;
}

}  // namespace

c10::SymDimVector call_shape(const TensorOp& op, const TensorArguments& arguments) {
  return op.is_shaped() ? letter_sizes(op, arguments) : broadcast_shape(op, arguments);
}

c10::SymDimVector operand_shape(const TensorOperand& operand, const c10::SymDimVector& shape,
                                int64_t collapsed) {
  c10::SymDimVector own;
  for (const char letter : operand.letters)
    own.push_back(letter == '1' ? c10::SymInt(1) : shape[kLetters.find(letter)]);
  for (size_t axis = shape.size(); operand.letters.empty() && axis-- > 0;)
    own.push_back((collapsed >> axis & 1) != 0 ? c10::SymInt(1) : shape[shape.size() - 1 - axis]);
  return own;
}

c10::SymDimVector without_axes(c10::SymIntArrayRef shape, int64_t axes) {
  c10::SymDimVector rest;
  for (size_t dim = 0; dim < shape.size(); ++dim) {
    if ((axes >> (shape.size() - 1 - dim) & 1) == 0) rest.push_back(shape[dim]);
  }
  return rest;
}

}  // namespace tensorad::torch_frontend
