// A tensor op's arguments, and the checks of their dtypes, shapes and devices. Sizes may be
// symbolic.
#pragma once

#include <algorithm>
#include <array>
#include <utility>

#include "kernels/tensor/table.h"
#include "rules/library.h"

namespace tensorad {

// That of an operand in a call of this shape, with size 1 along `collapsed`.
template <class Shape>
Shape operand_shape(const TensorOperand& operand, const Shape& shape, int64_t collapsed) {
  Shape own;
  for (const char letter : operand.letters)
    own.push_back(letter == '1' ? 1 : shape[kLetters.find(letter)]);
  for (size_t axis = shape.size(); operand.letters.empty() && axis-- > 0;)
    own.push_back((collapsed >> axis & 1) != 0 ? 1 : shape[shape.size() - 1 - axis]);
  return own;
}

template <class Shape>
Shape without_axes(const Shape& shape, int64_t axes) {
  Shape rest;
  for (size_t dim = 0; dim < shape.size(); ++dim) {
    if ((axes >> (shape.size() - 1 - dim) & 1) == 0) rest.push_back(shape[dim]);
  }
  return rest;
}

template <class L>
struct Request {
  using Tensor = typename L::Tensor;
  using Size = typename L::Size;
  using Shape = typename L::Shape;

  const TensorOp& op;
  const std::array<Tensor, kMaxInputs>& inputs;
  const Attributes& attributes;
  const Shape& letters;  // the sizes of a shaped op's; those that it is given are read

  // That of the op's data, after checking that of every input.
  [[nodiscard]] Dtype dtype() const {
    size_t first = 0;
    while (first < op.inputs.size() &&
           (!inputs[first].defined() || op.inputs[first].role != Role::kData))
      ++first;
    if (first == op.inputs.size()) fail(Fault::kType, op.label(), ": it needs a floating tensor");
    const Dtype data = L::dtype(inputs[first]).value_or(Dtype::kBool);
    if (!is_floating(data)) {
      fail(Fault::kType, op.label(), ": ", op.inputs[first].name,
           " must be float16, bfloat16, float32 or float64, but is ", L::dtype_name(inputs[first]));
    }
    for (size_t i = 0; i < op.inputs.size(); ++i) {
      const Dtype expected = dtype_of(op.inputs[i].role, data);
      if (inputs[i].defined() ? L::dtype(inputs[i]) == expected : op.inputs[i].is_optional)
        continue;
      fail(Fault::kType, op.label(), ": ", op.inputs[i].name, " must be ", name_of(expected),
           ", but is ", inputs[i].defined() ? L::dtype_name(inputs[i]) : "None");
    }
    return data;
  }

  // That which the inputs broadcast to, or the sizes of a shaped op's letters.
  [[nodiscard]] Shape shape() const { return op.is_shaped() ? letter_sizes() : broadcast_shape(); }

  // That which all inputs share. A formula's 0-d CPU tensors are constants on any.
  [[nodiscard]] typename L::Device device() const {
    const Tensor* first = nullptr;
    for (size_t i = 0; i < op.inputs.size(); ++i) {
      const Tensor& tensor = inputs[i];
      if (!tensor.defined() || (op.takes_constants && is_host_scalar(tensor))) continue;
      if (first == nullptr) first = &tensor;
      if (tensor.device() != first->device()) {
        fail(Fault::kValue, op.label(), ": all tensors must be on one device, but one is on ",
             first->device(), " and ", op.inputs[i].name, " is on ", tensor.device());
      }
    }
    return first == nullptr ? L::host() : first->device();
  }

  [[nodiscard]] Shape output_shape(int output, const Shape& shape) const {
    return operand_shape(op.outputs[output], shape, op.collapsed(attributes, output));
  }

 private:
  [[nodiscard]] Shape broadcast_shape() const {
    size_t rank = 0;
    for (size_t i = 0; i < op.inputs.size(); ++i)
      rank = std::max<size_t>(rank, inputs[i].defined() ? inputs[i].dim() : 0);
    Shape shape;
    while (shape.size() < rank) shape.push_back(1);
    for (size_t i = 0; i < op.inputs.size(); ++i) {
      if (inputs[i].defined())
        widen(shape, L::sizes(inputs[i]), collapsed_axes(op.inputs[i].extent, attributes.axes));
    }
    op.check_attributes(attributes, static_cast<int>(rank));
    return shape;
  }

  // `single` has the axes along which the input must have size 1.
  template <class Sizes>
  void widen(Shape& shape, const Sizes& own, int64_t single) const {
    for (size_t axis = 0; axis < own.size(); ++axis) {
      const Size& size = own[own.size() - 1 - axis];
      Size& whole = shape[shape.size() - 1 - axis];
      if (L::is_one(size)) continue;
      if (L::is_one(whole)) whole = size;
      const bool is_single = (single >> std::min<size_t>(axis, 63) & 1) != 0;
      if (!is_single && L::expect_equal(size, whole)) continue;
      fail(Fault::kValue, op.label(), ": the shapes do not broadcast: a tensor of shape ",
           listed(own), " has size ", size, " on axis -", axis + 1, ", where ",
           is_single ? Size(1) : whole, " is needed");
    }
  }

  [[nodiscard]] Shape letter_sizes() const {
    Shape sizes = letters;
    while (sizes.size() < kLetters.size()) sizes.push_back(1);
    std::array<bool, kLetters.size()> known{};
    for (const char letter : op.given) {
      const size_t place = kLetters.find(letter);
      known[place] = true;
      if (L::expect_not_negative(sizes[place])) continue;
      fail(Fault::kValue, op.label(), ": the size ", letter, " must not be negative, but is ",
           sizes[place]);
    }
    for (size_t i = 0; i < op.inputs.size(); ++i) {
      if (!inputs[i].defined()) continue;
      const TensorOperand& operand = op.inputs[i];
      const auto& own = L::sizes(inputs[i]);
      bool fits = own.size() == operand.letters.size();
      for (size_t axis = 0; fits && axis < own.size(); ++axis) {
        const size_t place = kLetters.find(operand.letters[axis]);
        const bool is_unit = place == std::string_view::npos;
        if (!is_unit && !std::exchange(known[place], true)) sizes[place] = own[axis];
        fits = L::expect_equal(own[axis], is_unit ? Size(1) : sizes[place]);
      }
      if (fits) continue;
      fail(Fault::kValue, op.label(), ": ", operand.name, " must have the axes ", operand.letters,
           ", of sizes ", listed(operand_shape(operand, sizes, 0)), ", but has shape ",
           listed(own));
    }
    return sizes;
  }
};

}  // namespace tensorad
