#include <tensorad/engine/creation.h>
#include <tensorad/engine/ops.h>

#include <cmath>

#include "engine/tape/frontend.h"
#include "engine/tensor/library.h"

namespace tensorad::engine {
namespace {

using detail::check_holds;
using detail::Library;

Tensor sequence(int64_t count, double start, double step, const Options& options) {
  Tensor result = empty({count}, options);
  detail::launch(
      generate_kernels, options.device,
      {{}, Series::kSequence, {Library::data(result), 0, options.dtype}, count, start, step});
  return result;
}

// Where a diagonal starts in a row-major matrix.
int64_t start_of(int64_t diagonal, int64_t columns) {
  return diagonal >= 0 ? diagonal : -diagonal * columns;
}

Tensor masked(const char* label, const Tensor& x, int64_t diagonal, bool keeps_lower) {
  if (x.dim() < 2) fail(Fault::kValue, label, ": it takes matrices, but the shape is ", x.shape());
  const int64_t rows = x.size(-2);
  const int64_t columns = x.size(-1);
  diagonal = std::clamp(diagonal, -rows, columns);
  const Shape sizes = keeps_lower ? Shape{rows, columns} : Shape{columns, rows};
  const Tensor lower =
      detail::Frontend::is_lower(sizes[0], sizes[1], keeps_lower ? diagonal : -diagonal, x);
  const Tensor is_kept = keeps_lower ? lower : lower.transpose();
  return is_floating(x.dtype()) ? where(is_kept, x, 0) : (x * is_kept).to(x.dtype());
}

}  // namespace

void detail::check_holds(const char* label, const char* name, double value, Dtype dtype) {
  if (is_floating(dtype) || dtype == Dtype::kBool) return;
  const double bound = dtype == Dtype::kInt32 ? 0x1p31 : 0x1p63;
  if (value == std::trunc(value) && value >= -bound && value < bound) return;
  fail(Fault::kValue, label, ": ", name_of(dtype), " cannot hold the ", name, " ", value);
}

Tensor empty(const Shape& shape, const Options& options) {
  Tensor result = Library::empty(shape, options.dtype, options.device);
  if (options.order == Order::kColumnMajor) {
    Shape strides = shape;
    std::ranges::reverse(strides);
    strides = detail::row_major_strides(strides);
    std::ranges::reverse(strides);
    result = detail::view_of(result, shape, strides);
  }
  result.requires_grad_(options.requires_grad);
  return result;
}

Tensor full(const Shape& shape, double value, const Options& options) {
  check_holds("engine.full", "value", value, options.dtype);
  Tensor result = empty(shape, options);
  Library::fill(result, value);
  return result;
}

Tensor arange(double start, double stop, double step, const Options& options) {
  const double count = std::ceil((stop - start) / step);
  if (!std::isfinite(count) || !std::isfinite(step) || count > 0x1p60) {
    fail(Fault::kValue, "engine.arange: there is no end to steps of ", step, " from ", start,
         " to ", stop);
  }
  check_holds("engine.arange", "start", start, options.dtype);
  check_holds("engine.arange", "step", step, options.dtype);
  if (count > 0) check_holds("engine.arange", "last", start + ((count - 1) * step), options.dtype);
  return sequence(static_cast<int64_t>(std::max(count, 0.0)), start, step, options);
}

Tensor linspace(double start, double stop, int64_t count, const Options& options) {
  if (!is_floating(options.dtype))
    fail(Fault::kType, "engine.linspace: dtype must be floating, but is ", name_of(options.dtype));
  const double step = count > 1 ? (stop - start) / static_cast<double>(count - 1) : 0;
  Tensor result = sequence(count, start, step, options);
  if (count > 1) Library::fill(result.detach()[-1], stop);  // the steps are rounded
  return result;
}

Tensor eye(int64_t rows, std::optional<int64_t> columns, const Options& options) {
  Tensor result = zeros({rows, columns.value_or(rows)}, options);
  const int64_t step = result.stride(0) + result.stride(1);
  Library::fill(detail::view_of(result, {std::min(rows, result.size(1))}, {step}), 1);
  return result;
}

Tensor diag(const Tensor& x, int64_t diagonal) {
  constexpr int64_t kFarthest = int64_t{1} << 29;
  if ((x.dim() != 1 && x.dim() != 2) || diagonal < -kFarthest || diagonal > kFarthest) {
    fail(Fault::kValue, "engine.diag: it takes a vector or a matrix, and a diagonal within 2^29, ",
         "but got shape ", x.shape(), " and ", diagonal);
  }
  if (x.dim() == 1) {
    const int64_t n = x.numel() + std::abs(diagonal);
    const int64_t count = detail::checked_count({n, n}, x.dtype(), x.device());
    return detail::embed(x, {count}, 0, start_of(diagonal, n), n + 1).reshape({n, n});
  }
  const int64_t columns = x.size(1);
  const int64_t count = std::min(x.size(0) + std::min<int64_t>(diagonal, 0),
                                 columns - std::max<int64_t>(diagonal, 0));
  return x.reshape({x.numel()})
      .slice(0, {start_of(diagonal, columns), {}, columns + 1})
      .slice(0, {0, std::max<int64_t>(count, 0)})
      .clone();
}

Tensor tril(const Tensor& x, int64_t diagonal) { return masked("engine.tril", x, diagonal, true); }
Tensor triu(const Tensor& x, int64_t diagonal) { return masked("engine.triu", x, diagonal, false); }

}  // namespace tensorad::engine
