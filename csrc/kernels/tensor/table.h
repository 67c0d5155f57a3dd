// The tensor ops: their operands, attributes, checks and kernels.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "core/kernel_set.h"
#include "kernels/tensor/call.h"

namespace tensorad {

// The scalars of Attributes. In a schema, the constants of optional inputs follow them.
enum class Field : uint8_t {
  kAxes,
  kMode,
  kWanted,
  kSummed,
  kParameter,
  kCorrection,
  kLimit,
  kStride,
  kPadding,
  kDilation,
  kDown,
  kDropsAxes  // not of Attributes: a front end takes `axes` out of the results' shapes
};

struct TensorOperand {
  std::string name;
  Role role = Role::kData;
  Extent extent = Extent::kWhole;
  bool is_optional = false;
  std::string letters;  // its axes, in a shaped op; '1' is one of size 1
};

struct TensorOp {
  std::string name;
  std::vector<TensorOperand> inputs, outputs;
  std::vector<Field> fields;
  const KernelSetOf<TensorKernel>* kernels = nullptr;
  int formula = 0;
  bool takes_constants = false;
  bool is_along_lines = false;  // it has one axis, and takes contiguous inputs of their extents
  void (*check)(const TensorOp& op, const TensorCall& call, bool on_host) = nullptr;
  // A shaped op does not broadcast, and takes contiguous inputs. A letter that nothing sets is 1.
  std::string given;        // letters whose sizes are arguments
  std::string independent;  // letters that vmap may extend, in turn; with none, it maps the parts
  bool takes_strides = false;  // though it is shaped
  int index = 0;

  [[nodiscard]] bool is_shaped() const { return !inputs[0].letters.empty(); }
  [[nodiscard]] bool takes(Field field) const;
  [[nodiscard]] bool computes(const Attributes& attributes, int output) const {
    return !takes(Field::kWanted) || attributes.wants(output);
  }
  // One for each of a formula's inputs, which are the last ones.
  [[nodiscard]] int constant_count() const;
  // Whether every input may have any leading axes, as vmap needs.
  [[nodiscard]] bool broadcasts() const;
  // The axes along which an output has size 1.
  [[nodiscard]] int64_t collapsed(const Attributes& attributes, int output) const;
  void check_attributes(const Attributes& attributes, int rank) const;
  [[nodiscard]] std::string label() const { return "ops." + name.substr(1); }
};

inline int64_t collapsed_axes(Extent extent, int64_t axes) {
  if (extent == Extent::kWhole) return 0;
  return extent == Extent::kPerRow ? axes : ~axes;
}

std::vector<TensorOp> shaped_ops();
std::vector<TensorOp> matrix_ops();
const std::vector<TensorOp>& tensor_ops();
const TensorOp& find_tensor_op(std::string_view name);

}  // namespace tensorad
