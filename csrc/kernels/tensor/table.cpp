#include "kernels/tensor/table.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <iterator>
#include <utility>

#include "core/error.h"
#include "kernels/tensor/declare.h"
#include "kernels/tensor/row_programs.h"

namespace tensorad {

// NOLINTBEGIN(misc-use-internal-linkage): each target defines them
TENSORAD_TENSOR_KERNELS(map_formula);
TENSORAD_TENSOR_KERNELS(sum_formula);
TENSORAD_TENSOR_KERNELS(formula_gradients);
TENSORAD_TENSOR_KERNELS(reduce_extreme);
TENSORAD_TENSOR_KERNELS(reduce_moments);
TENSORAD_TENSOR_KERNELS(reduce_logsumexp);
TENSORAD_TENSOR_KERNELS(reduce_norm);
TENSORAD_TENSOR_KERNELS(run_row_program);
TENSORAD_TENSOR_KERNELS(cumulative_sum);
// NOLINTEND(misc-use-internal-linkage)

namespace {

using namespace portable::tensor;
using enum Field;
using Operands = std::vector<TensorOperand>;

template <class F>
Operands formula_inputs() {
  Operands inputs;
  for (int i = 0; i < F::kInputs; ++i) {
    inputs.push_back({std::string(1, static_cast<char>('a' + i)), i == 0 ? F::kFirst : Role::kData,
                      Extent::kWhole, true});
  }
  return inputs;
}

void check_one_gradient(const TensorOp& op, const TensorCall& call, bool /*on_host*/) {
  if (call.attributes.summed != 0)
    fail(Fault::kValue, op.label(), ": one input has no axes to sum over");
}

void check_gradients_of_flags(const TensorOp& op, const TensorCall& call, bool /*on_host*/) {
  if (call.attributes.wants(0)) fail(Fault::kValue, op.label(), ": bools have no gradient");
}

void check_not_empty(const TensorOp& op, const TensorCall& call, bool /*on_host*/) {
  if (call.count(call.attributes.axes) == 0)
    fail(Fault::kValue, op.label(), ": an axis of size 0 has no largest or smallest element");
}

void check_indexed(const TensorOp& op, const TensorCall& call, bool on_host) {
  check_not_empty(op, call, on_host);
  if (std::popcount(static_cast<uint64_t>(call.attributes.axes)) > 1)
    fail(Fault::kValue, op.label(), ": an index is along one axis, but axes is ",
         call.attributes.axes);
}

template <int kTarget>
void check_targets(const TensorOp& op, const TensorCall& call, bool on_host) {
  const Lines lines(call);
  const auto* targets = static_cast<const int64_t*>(call.inputs[kTarget].port.data);
  for (int64_t row = 0; on_host && row < lines.outer * lines.inner; ++row) {
    if (targets[row] == call.attributes.mode || (targets[row] >= 0 && targets[row] < lines.width))
      continue;
    fail(Fault::kIndex, op.label(), ": a target must be from 0 to ", lines.width - 1,
         " or the ignored ", call.attributes.mode, ", but number ", row, " is ", targets[row]);
  }
}

template <class F>
void add_formula(std::vector<TensorOp>& ops, int place) {
  const std::string name = std::string("_") + F::kName;
  ops.push_back({name,
                 formula_inputs<F>(),
                 {{"result", F::kResult}},
                 {kParameter},
                 &map_formula_kernels,
                 place,
                 true});
  if (!F::kHasKernelOfGradient) return;
  TensorOp backward{name + "_backward",
                    formula_inputs<F>(),
                    {},
                    {kWanted, kSummed, kAxes, kMode, kCorrection, kParameter},
                    &formula_gradients_kernels,
                    place,
                    true};
  for (const TensorOperand& input : backward.inputs)
    backward.outputs.push_back({"by_" + input.name});
  backward.inputs.insert(backward.inputs.begin(), {"grad"});
  if (F::kInputs == 1) backward.check = check_one_gradient;
  if (F::kFirst == Role::kFlag) backward.check = check_gradients_of_flags;
  ops.push_back(std::move(backward));
}

template <class P>
void add_row_program(std::vector<TensorOp>& ops, int place) {
  const bool is_backward = place % 2 != 0;
  TensorOp op{std::string("_") + P::kName + (is_backward ? "_backward" : ""),
              {},
              {},
              {kAxes, kMode, kParameter},
              &run_row_program_kernels,
              place,
              false,
              true};
  for (const RowOperand& x : P::kInputs)
    op.inputs.push_back({x.name, x.role, x.extent, !std::isnan(x.absent)});
  for (const RowOperand& x : P::kOutputs)
    op.outputs.push_back({(is_backward ? "by_" : "") + std::string(x.name), x.role, x.extent});
  if (is_backward) op.fields.push_back(kWanted);
  if constexpr (P::kTarget >= 0) op.check = check_targets<P::kTarget>;
  ops.push_back(std::move(op));
}

std::vector<TensorOp> make_ops() {
  const Operands input{{"input"}};
  const TensorOperand result{"result", Role::kData, Extent::kPerRow};
  const TensorOperand indices{"indices", Role::kIndex, Extent::kPerRow};
  const TensorOperand mean{"mean", Role::kData, Extent::kPerRow};
  // The mode of an extreme is 1 for the smallest, and that of the moments 1 for the deviation.
  std::vector<TensorOp> ops{
      {"_extreme",
       input,
       {result},
       {kAxes, kMode, kDropsAxes},
       &reduce_extreme_kernels,
       0,
       false,
       false,
       check_not_empty},
      {"_indexed_extreme",
       input,
       {result, indices},
       {kAxes, kMode, kDropsAxes},
       &reduce_extreme_kernels,
       0,
       false,
       false,
       check_indexed},
      {"_moments",
       input,
       {result, mean},
       {kAxes, kMode, kCorrection, kDropsAxes},
       &reduce_moments_kernels},
      {"_logsumexp", input, {result}, {kAxes, kDropsAxes}, &reduce_logsumexp_kernels},
      {"_norm", input, {result}, {kAxes, kParameter, kDropsAxes}, &reduce_norm_kernels},
      {"_cumsum", input, {{"result"}}, {kAxes, kMode}, &cumulative_sum_kernels, 0, false, true}};
  Formulas::each([&]<class F>(int place) { add_formula<F>(ops, place); });
  // The mode of a sum, and of the gradients, is 1 for a mean over `axes`.
  SummedFormulas::each([&]<class F>(int place) {
    ops.push_back({std::string("_") + F::kName + "_sum",
                   formula_inputs<F>(),
                   {result},
                   {kAxes, kMode, kDropsAxes},
                   &sum_formula_kernels,
                   place,
                   true});
  });
  RowPrograms::each([&]<class P>(int place) { add_row_program<P>(ops, place); });
  std::ranges::move(shaped_ops(), std::back_inserter(ops));
  std::ranges::move(matrix_ops(), std::back_inserter(ops));
  for (int index = 0; TensorOp& op : ops) op.index = index++;
  return ops;
}

}  // namespace

bool TensorOp::takes(Field field) const { return std::ranges::find(fields, field) != fields.end(); }

int TensorOp::constant_count() const {
  return takes_constants
             ? static_cast<int>(std::ranges::count(inputs, true, &TensorOperand::is_optional))
             : 0;
}

bool TensorOp::broadcasts() const {
  return !is_shaped() &&
         std::ranges::find(inputs, Extent::kPerColumn, &TensorOperand::extent) == inputs.end();
}

int64_t TensorOp::collapsed(const Attributes& attributes, int output) const {
  return takes(kSummed) ? attributes.summed_axes(output)
                        : collapsed_axes(outputs[output].extent, attributes.axes);
}

void TensorOp::check_attributes(const Attributes& attributes, int rank) const {
  if (rank > kMaxRank)
    fail(Fault::kValue, label(), ": a tensor may have ", kMaxRank, " axes, but one has ", rank);
  if (attributes.axes < 0 || attributes.axes >> rank != 0)
    fail(Fault::kValue, label(), ": axes must be a mask of ", rank, " bits, but is ",
         attributes.axes);
  if (is_along_lines && !std::has_single_bit(static_cast<uint64_t>(attributes.axes)))
    fail(Fault::kValue, label(), ": axes must have one bit, but is ", attributes.axes);
}

const std::vector<TensorOp>& tensor_ops() {
  static const std::vector<TensorOp> ops = make_ops();
  return ops;
}

const TensorOp& find_tensor_op(std::string_view name) {
  const auto found = std::ranges::find(tensor_ops(), name, &TensorOp::name);
  if (found == tensor_ops().end()) fail(Fault::kValue, "there is no tensor op ", name);
  return *found;
}

}  // namespace tensorad
