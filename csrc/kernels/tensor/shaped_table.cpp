// The rows of the table for windows, lookups, counts and selections.
#include <algorithm>
#include <cmath>

#include "kernels/tensor/declare.h"
#include "kernels/tensor/shaped_rows.h"

namespace tensorad {

// NOLINTBEGIN(misc-use-internal-linkage): each target defines them
TENSORAD_TENSOR_KERNELS(correlate);
TENSORAD_TENSOR_KERNELS(correlation_gradients);
TENSORAD_TENSOR_KERNELS(correlate_images);
TENSORAD_TENSOR_KERNELS(image_correlation_gradients);
TENSORAD_TENSOR_KERNELS(pool_largest);
TENSORAD_TENSOR_KERNELS(unpool);
TENSORAD_TENSOR_KERNELS(take_rows);
TENSORAD_TENSOR_KERNELS(put_rows);
TENSORAD_TENSOR_KERNELS(count_in_bins);
TENSORAD_TENSOR_KERNELS(select_top);
TENSORAD_TENSOR_KERNELS(partition_rows);
// NOLINTEND(misc-use-internal-linkage)

namespace {

using enum Field;
using namespace shaped_rows;

// With these bounds no place on a line overflows.
void check_axis(const TensorOp& op, int64_t length, int64_t outputs, int64_t taps,
                const std::array<int64_t, 3>& steps) {
  constexpr int64_t kMost = int64_t{1} << 30;
  const auto [stride, padding, dilation] = steps;
  check_range(op, "stride", stride, 1, kMost);
  check_range(op, "dilation", dilation, 1, kMost);
  check_range(op, "padding", padding, 0, kMost);
  check_range(op, "the window's size", taps, 1, kMost);
  check_range(op, "the number of windows", outputs, 0, 1 + ((length + (2 * padding)) / stride));
}

void check_windows(const TensorOp& op, const TensorCall& call, bool /*on_host*/) {
  const Attributes& own = call.attributes;
  check_axis(op, call.size('l'), call.size('m'), call.size('k'),
             {own.stride, own.padding, own.dilation});
  if (!op.takes(kDown)) return;
  check_range(op, "the image's height", call.size('h'), 0, INT32_MAX);
  check_range(op, "the image's width", call.size('l'), 0, INT32_MAX);
  check_axis(op, call.size('h'), call.size('n'), call.size('j'), own.down);
}

// Each factor's gradient needs the other.
void check_image_gradients(const TensorOp& op, const TensorCall& call, bool on_host) {
  check_windows(op, call, on_host);
  for (int factor = 0; factor < 2; ++factor) {
    const bool has_elements = std::ranges::all_of(
        op.inputs[1 + factor].letters, [&](char letter) { return call.size(letter) > 0; });
    if (call.attributes.wants(1 - factor) && has_elements &&
        call.inputs[1 + factor].port.data == nullptr) {
      fail(Fault::kValue, op.label(), ": ", op.outputs[1 - factor].name, " needs ",
           op.inputs[1 + factor].name, ", but that is None");
    }
  }
}

void check_pool(const TensorOp& op, const TensorCall& call, bool on_host) {
  check_windows(op, call, on_host);
  if (call.size('l') == 0)
    fail(Fault::kValue, op.label(), ": a line of length 0 has no largest element");
}

void check_lookup(const TensorOp& op, const TensorCall& call, bool on_host) {
  if (on_host)
    check_indices(op, "an index", call.inputs[1], call.size('g') * call.size('m'), call.size('l'));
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
  return {
      {.name = "_correlate",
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
      {.name = "_correlate_images",
       .inputs = {data("input", "bgchl"), data("weight", "gocjk"), optional("bias", "1go11")},
       .outputs = {data("result", "bgonm")},
       .fields = {kDown, kStride, kPadding, kDilation},
       .kernels = &correlate_images_kernels,
       .check = check_windows,
       .given = "nm",
       .independent = "bg"},
      {.name = "_correlate_images_backward",
       .inputs = {data("grad", "bgonm"), optional("input", "bgchl"), optional("weight", "gocjk")},
       .outputs = {data("by_input", "bgchl"), data("by_weight", "gocjk")},
       .fields = {kWanted, kDown, kStride, kPadding, kDilation},
       .kernels = &image_correlation_gradients_kernels,
       .check = check_image_gradients,
       .given = "chljk",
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
       .check = check_lookup,
       .independent = "mg"},
      {.name = "_embedding_backward",
       .inputs = {data("grad", "gmc"), integers("indices", "gm")},
       .outputs = {data("by_weight", "glc")},
       .fields = {kPadding},
       .kernels = &put_rows_kernels,
       .check = check_lookup,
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
       .independent = "b"}};
}

}  // namespace tensorad
