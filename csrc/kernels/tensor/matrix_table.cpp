// The rows of the table for matrix products, attention and structured matrices.
#include "kernels/tensor/declare.h"
#include "kernels/tensor/modes.h"
#include "kernels/tensor/shaped_rows.h"

namespace tensorad {

// NOLINTBEGIN(misc-use-internal-linkage): each target defines them
TENSORAD_TENSOR_KERNELS(multiply_matrices);
TENSORAD_TENSOR_KERNELS(multiply_normalised);
TENSORAD_TENSOR_KERNELS(attend);
TENSORAD_TENSOR_KERNELS(attention_gradients);
TENSORAD_TENSOR_KERNELS(multiply_patterned);
TENSORAD_TENSOR_KERNELS(outer_patterned);
TENSORAD_TENSOR_KERNELS(multiply_sparse);
TENSORAD_TENSOR_KERNELS(outer_sparse);
TENSORAD_TENSOR_KERNELS(solve_triangular);
// NOLINTEND(misc-use-internal-linkage)

namespace {

using enum Field;
using namespace shaped_rows;

TensorOperand statistic(const char* name, const char* letters, bool is_optional = false) {
  return {.name = name, .role = Role::kStatistic, .is_optional = is_optional, .letters = letters};
}

void check_activation(const TensorOp& op, const TensorCall& call, bool /*on_host*/) {
  check_range(op, "the activation", call.attributes.mode, 0, modes::kTanhGelu);
}

void check_groups(const TensorOp& op, const TensorCall& call, bool /*on_host*/) {
  const int64_t groups = call.size('g');
  if (groups == 0 ? call.size('h') == 0 : call.size('h') % groups == 0) return;
  fail(Fault::kValue, op.label(), ": the query's heads must be a multiple of the key's, but are ",
       call.size('h'), " and ", groups);
}

void check_pattern(const TensorOp& op, const TensorCall& call, bool /*on_host*/) {
  const int64_t size = call.size('m');
  const int64_t entries = call.size('k');
  const bool is_packed = (call.attributes.mode & modes::kPacked) != 0;
  constexpr int64_t kMost = INT32_MAX;
  check_range(op, "the matrix's size", size, 0, kMost);
  if (is_packed || size == 0) {
    check_range(op, "the number of entries", entries, size * (size + 1) / 2, size * (size + 1) / 2);
  } else if (entries % size != 0 || entries / size > kMost) {
    fail(Fault::kValue, op.label(), ": the entries must be whole diagonals of ", size, ", but are ",
         entries);
  } else {
    check_range(op, "upper", call.attributes.padding, 0, (entries / size) - 1);
  }
}

void check_entries(const TensorOp& op, const TensorCall& call, bool on_host) {
  const int64_t count = on_host ? call.size('b') * call.size('k') : 0;
  check_indices(op, "a row", call.inputs[2], count, call.size('l'));
  check_indices(op, "a column", call.inputs[3], count, call.size('m'));
}

}  // namespace

std::vector<TensorOp> matrix_ops() {
  // Heads of queries (h) and of keys (g); queries (m) and keys (l); depth (c) and width (k).
  const TensorOperand query = data("query", "bhmc");
  const TensorOperand key = data("key", "bglc");
  const TensorOperand value = data("value", "bglk");
  const TensorOperand mask = statistic("mask", "bhml", true);
  const TensorOperand attended = data("result", "bhmk");
  const TensorOperand peaks = statistic("peaks", "bhm1");
  const TensorOperand shares = statistic("shares", "bhm1");
  // A structured matrix has k entries.
  const TensorOperand entries = data("entries", "bk");
  const TensorOperand rows = integers("rows", "bk");
  const TensorOperand columns = integers("columns", "bk");
  return {{.name = "_product",
           .inputs = {data("a", "bmk"), data("b", "bok"), optional("bias", "b1o")},
           .outputs = {data("result", "bmo")},
           .fields = {kMode},
           .kernels = &multiply_matrices_kernels,
           .check = check_activation,
           .independent = "b",
           .takes_strides = true},
          // The parameter is added to each row's variance.
          {.name = "_normalised_product",
           .inputs = {data("a", "mk"), data("b", "ok"), optional("bias", "o"),
                      optional("norm_weight", "k"), optional("norm_bias", "k")},
           .outputs = {data("result", "mo")},
           .fields = {kParameter},
           .kernels = &multiply_normalised_kernels},
          {.name = "_attend",
           .inputs = {query, key, value, mask},
           .outputs = {attended, peaks, shares},
           .fields = {kMode, kParameter},
           .kernels = &attend_kernels,
           .check = check_groups,
           .independent = "b",
           .takes_strides = true},
          {.name = "_attend_backward",
           .inputs = {query, key, value, mask, data("grad", "bhmk"), attended, peaks, shares},
           .outputs = {data("by_query", "bhmc"), data("by_key", "bglc"), data("by_value", "bglk")},
           .fields = {kWanted, kMode, kParameter},
           .kernels = &attention_gradients_kernels,
           .check = check_groups,
           .independent = "b",
           .takes_strides = true},
          // A band's padding is the number of its diagonals above the main one.
          {.name = "_patterned_product",
           .inputs = {entries, data("other", "bmo")},
           .outputs = {data("result", "bmo")},
           .fields = {kMode, kPadding},
           .kernels = &multiply_patterned_kernels,
           .check = check_pattern,
           .independent = "b"},
          {.name = "_patterned_outer",
           .inputs = {data("left", "bmo"), data("right", "bmo")},
           .outputs = {entries},
           .fields = {kMode, kPadding},
           .kernels = &outer_patterned_kernels,
           .check = check_pattern,
           .given = "k",
           .independent = "b"},
          {.name = "_sparse_product",
           .inputs = {entries, data("other", "bmo"), rows, columns},
           .outputs = {data("result", "blo")},
           .kernels = &multiply_sparse_kernels,
           .check = check_entries,
           .given = "l",
           .independent = "b"},
          {.name = "_sparse_outer",
           .inputs = {data("left", "blo"), data("right", "bmo"), rows, columns},
           .outputs = {entries},
           .kernels = &outer_sparse_kernels,
           .check = check_entries,
           .independent = "b"},
          {.name = "_solve_triangular",
           .inputs = {data("a", "bmm"), data("b", "bmo")},
           .outputs = {data("result", "bmo")},
           .fields = {kMode},
           .kernels = &solve_triangular_kernels,
           .independent = "b",
           .takes_strides = true}};
}

}  // namespace tensorad
