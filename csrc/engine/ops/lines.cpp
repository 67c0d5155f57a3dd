// Ops along one axis, and those that look up, choose or count elements.
#include <tensorad/engine/indexing.h>

#include "engine/ops/arguments.h"

namespace tensorad::engine {
namespace {

using detail::call;
using detail::checked_axis;
using detail::checked_range;
using detail::floating;
using detail::letters;
using detail::reshaped;
using detail::tensor_op;

Tensor along(const char* label, const TensorOp& op, const Tensor& x, int64_t dim) {
  const Tensor line = floating(label, x).dim() == 0 ? x.unsqueeze(0) : x;
  return reshaped(call(op, {line}, {.axes = detail::axes_mask(label, {dim}, line.dim())})[0],
                  x.shape());
}

}  // namespace

Tensor softmax(const Tensor& x, int64_t dim) {
  return along("ops.softmax", tensor_op<"_softmax">(), x, dim);
}

Tensor log_softmax(const Tensor& x, int64_t dim) {
  return along("ops.log_softmax", tensor_op<"_log_softmax">(), x, dim);
}

Tensor cumsum(const Tensor& x, int64_t dim) {
  return along("ops.cumsum", tensor_op<"_cumsum">(), x, dim);
}

Tensor diff(const Tensor& x, int64_t n, int64_t dim, const Tensor& prepend, const Tensor& append) {
  const int axis = checked_axis("ops.diff", dim, x.dim());
  if (checked_range("ops.diff", "n", n, 0, INT64_MAX) == 0) return x.clone();
  Tensors parts{prepend, x, append};
  std::erase_if(parts, [](const Tensor& part) { return !part.defined(); });
  Tensor line = parts.size() == 1 ? x : cat(parts, axis);
  for (n = std::min(n, line.size(axis) + 1); n > 0; --n)
    line = line.slice(axis, {1}) - line.slice(axis, {0, -1});
  return line;
}

Indexed topk(const Tensor& x, int64_t k, int64_t dim, bool largest) {
  const int axis = checked_axis("ops.topk", dim, floating("ops.topk", x).dim());
  const Tensor lines = x.dim() == 0 ? x.unsqueeze(0) : x.transpose(axis, -1);
  const Shape others = lines.shape().part(0, -1);
  checked_range("ops.topk", "k", k, x.dim() == 0 ? 1 : 0, lines.size(-1));
  const auto found = call(tensor_op<"_topk">(), {lines.reshape({others.product(), lines.size(-1)})},
                          {.mode = largest ? 0 : 1}, letters("k", {k}));
  const auto placed = [&](const Tensor& rows) {
    return x.dim() == 0 ? rows.reshape({}) : rows.reshape(others.then({k})).transpose(axis, -1);
  };
  return {placed(found[0]), placed(found[1])};
}

Tensor histc(const Tensor& x, int64_t bins, double min, double max) {
  const Tensor line = floating("ops.histc", x).detach().reshape({1, x.numel()});
  detail::Inputs inputs{line};
  if (min == max && x.numel() > 0) inputs = {line, amin(line, 1, true), amax(line, 1, true)};
  return call(tensor_op<"_histc">(), inputs, {.parameter = min, .limit = max},
              letters("k", {bins}))[0][0];
}

Partitioned partition(const Tensor& x, const Numeric& pivot) {
  const Tensor& given = pivot.tensor;
  if (floating("ops.partition", x).dim() != 1)
    detail::mismatch("ops.partition", "it takes a vector", {x});
  detail::check_shape("ops.partition", "pivot", given, {});
  const Tensor level =
      given.defined() ? given.detach().to(x.dtype()).to(x.device()).reshape({1}) : given;
  const auto found =
      call(tensor_op<"_partition">(), {x.unsqueeze(0), level}, {.parameter = pivot.number});
  return {found[0].squeeze(0), found[2].squeeze(0)};
}

Tensor embedding(const Tensor& indices, const Tensor& weight, std::optional<int64_t> padding_idx) {
  if (indices.dtype() != Dtype::kInt64 && indices.dtype() != Dtype::kInt32) {
    fail(Fault::kType, "ops.embedding: input must be int64 or int32, but is ",
         name_of(indices.dtype()));
  }
  if (weight.dim() != 2)
    detail::mismatch("ops.embedding", "weight must be [rows, width]", {weight});
  const int64_t rows = weight.size(0);
  int64_t padding = -1;
  if (padding_idx) {
    padding = checked_range("ops.embedding", "padding_idx", *padding_idx, -rows, rows - 1);
    padding += padding < 0 ? rows : 0;
  }
  const Tensor places = indices.to(Dtype::kInt64).reshape({1, indices.numel()});
  return call(tensor_op<"_embedding">(), {weight.unsqueeze(0), places}, {.padding = padding})[0]
      .reshape(indices.shape().then({weight.size(1)}));
}

}  // namespace tensorad::engine
