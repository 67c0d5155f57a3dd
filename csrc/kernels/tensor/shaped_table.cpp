// The rows of the table for windows, lookups, counts, selections and products.
#include <cmath>

#include "core/error.h"
#include "kernels/tensor/declare.h"

namespace tensorad {

// NOLINTBEGIN(misc-use-internal-linkage): each target defines them
TENSORAD_TENSOR_KERNELS(correlate);
TENSORAD_TENSOR_KERNELS(correlation_gradients);
TENSORAD_TENSOR_KERNELS(pool_largest);
TENSORAD_TENSOR_KERNELS(unpool);
TENSORAD_TENSOR_KERNELS(take_rows);
TENSORAD_TENSOR_KERNELS(put_rows);
TENSORAD_TENSOR_KERNELS(count_in_bins);
TENSORAD_TENSOR_KERNELS(select_top);
TENSORAD_TENSOR_KERNELS(partition_rows);
TENSORAD_TENSOR_KERNELS(multiply_matrices);
// NOLINTEND(misc-use-internal-linkage)

namespace {

using enum Field;

TensorOperand data(const char* name, const char* letters) {
  return {.name = name, .letters = letters};
}
TensorOperand optional(const char* name, const char* letters) {
  return {.name = name, .is_optional = true, .letters = letters};
}
TensorOperand integers(const char* name, const char* letters) {
  return {.name = name, .role = Role::kIndex, .letters = letters};
}

void check_range(const TensorOp& op, const char* name, int64_t value, int64_t low, int64_t high) {
  if (value < low || value > high)
    fail(Fault::kValue, op.label(), ": ", name, " must be from ", low, " to ", high, ", but is ",
         value);
}

// With these bounds no place on a line overflows.
void check_windows(const TensorOp& op, const TensorCall& call, bool /*on_host*/) {
  constexpr int64_t kMost = int64_t{1} << 30;
  const Attributes& own = call.attributes;
  check_range(op, "stride", own.stride, 1, kMost);
  check_range(op, "dilation", own.dilation, 1, kMost);
  check_range(op, "padding", own.padding, 0, kMost);
  check_range(op, "the window's size", call.size('k'), 1, kMost);
  check_range(op, "the number of windows", call.size('m'), 0,
              1 + ((call.size('l') + (2 * own.padding)) / own.stride));
}

void check_pool(const TensorOp& op, const TensorCall& call, bool on_host) {
  check_windows(op, call, on_host);
  if (call.size('l') == 0)
    fail(Fault::kValue, op.label(), ": a line of length 0 has no largest element");
}

void check_indices(const TensorOp& op, const TensorCall& call, bool on_host) {
  const auto* indices = static_cast<const int64_t*>(call.inputs[1].port.data);
  for (int64_t i = 0; on_host && i < call.size('g') * call.size('m'); ++i) {
    if (indices[i] >= 0 && indices[i] < call.size('l')) continue;
    fail(Fault::kIndex, op.label(), ": an index must be from 0 to ", call.size('l') - 1,
         ", but number ", i, " is ", indices[i]);
  }
}

void check_bins(const TensorOp& op, const TensorCall& call, bool /*on_host*/) {
  const Attributes& own = call.attributes;
  check_range(op, "bins", call.size('k'), 1, int64_t{1} << 24);
  if (!std::isfinite(own.parameter) || !std::isfinite(own.limit) || own.parameter > own.limit) {
    fail(Fault::kValue, op.label(), ": min and max must be finite and in order, but are ",
         own.parameter, " and ", own.limit);
  }
}

void check_chosen(const TensorOp& op, const TensorCall& call, bool /*on_host*/) {
  check_range(op, "k", call.size('k'), 0, call.size('l'));
  check_range(op, "the axis' length", call.size('l'), 0, UINT32_MAX);
}

}  // namespace

std::vector<TensorOp> shaped_ops() {
  const TensorOperand line = data("input", "bl");
  const TensorOperand weight = optional("weight", "gock");  // the parameter, if it is absent
  return {{.name = "_correlate",
           .inputs = {data("input", "bgcl"), weight, optional("bias", "1go1")},
           .outputs = {data("result", "bgom")},
           .fields = {kStride, kPadding, kDilation, kParameter},
           .kernels = &correlate_kernels,
           .check = check_windows,
           .given = "omk",
           .independent = "bg"},
          // An absent input is zero.
          {.name = "_correlate_backward",
           .inputs = {data("grad", "bgom"), optional("input", "bgcl"), weight},
           .outputs = {data("by_input", "bgcl"), data("by_weight", "gock")},
           .fields = {kWanted, kStride, kPadding, kDilation, kParameter},
           .kernels = &correlation_gradients_kernels,
           .check = check_windows,
           .given = "clk",
           .independent = "bg"},
          {.name = "_max_pool",
           .inputs = {line},
           .outputs = {data("values", "bm"), integers("indices", "bm")},
           .fields = {kStride, kPadding, kDilation},
           .kernels = &pool_largest_kernels,
           .check = check_pool,
           .given = "mk",
           .independent = "b"},
          {.name = "_max_pool_backward",
           .inputs = {data("grad", "bm"), integers("indices", "bm")},
           .outputs = {data("by_input", "bl")},
           .fields = {kStride, kPadding, kDilation},
           .kernels = &unpool_kernels,
           .check = check_pool,
           .given = "lk",
           .independent = "b"},
          // The row at `padding` has no derivative. In mode 1 it reads as zero.
          {.name = "_embedding",
           .inputs = {data("weight", "glc"), integers("indices", "gm")},
           .outputs = {data("result", "gmc")},
           .fields = {kPadding, kMode},
           .kernels = &take_rows_kernels,
           .check = check_indices,
           .independent = "mg"},
          {.name = "_embedding_backward",
           .inputs = {data("grad", "gmc"), integers("indices", "gm")},
           .outputs = {data("by_weight", "glc")},
           .fields = {kPadding},
           .kernels = &put_rows_kernels,
           .check = check_indices,
           .given = "l",
           .independent = "g"},
          {.name = "_histc",
           .inputs = {line, optional("lowest", "b1"), optional("highest", "b1")},
           .outputs = {data("counts", "bk")},
           .fields = {kParameter, kLimit},
           .kernels = &count_in_bins_kernels,
           .check = check_bins,
           .given = "k",
           .independent = "b"},
          // Mode 1 takes the smallest.
          {.name = "_topk",
           .inputs = {line},
           .outputs = {data("values", "bk"), integers("indices", "bk")},
           .fields = {kMode},
           .kernels = &select_top_kernels,
           .check = check_chosen,
           .given = "k",
           .independent = "b"},
          {.name = "_partition",
           .inputs = {line, optional("pivot", "b")},
           .outputs = {data("values", "bl"), integers("indices", "bl"), integers("below", "b")},
           .fields = {kParameter},
           .kernels = &partition_rows_kernels,
           .independent = "b"},
          {.name = "_product",
           .inputs = {data("a", "bmk"), data("b", "bok"), optional("bias", "b1o")},
           .outputs = {data("result", "bmo")},
           .kernels = &multiply_matrices_kernels,
           .independent = "b",
           .takes_strides = true}};
}

}  // namespace tensorad
