#include <tensorad/engine/indexing.h>
#include <tensorad/engine/matrices.h>

#include <cmath>

#include "engine/ops/arguments.h"
#include "engine/tensor/library.h"
#include "kernels/tensor/modes.h"

namespace tensorad::engine {
namespace {

using detail::call;
using detail::tensor_op;

// -1 if there is no axis to multiply along.
int64_t length_of(const Tensor& other) {
  return other.dim() == 0 ? -1 : other.size(-std::min(other.dim(), 2));
}

void check_fit(const char* label, const std::string& form, bool fits, const Tensor& matrix,
               const Tensor& other) {
  if (!fits)
    detail::mismatch(label, "it takes " + form + ", and a vector of n or [..., n, k]",
                     {matrix, other});
}

// `run` takes one batch axis. The matrix has `own` axes after its batch.
template <class Run>
Tensor applied(const Tensor& matrix, int own, const Tensor& other, Run run) {
  const Shape batch = broadcast(matrix.shape().part(0, -own), other.shape().part(0, -2));
  const Tensor lines = other.dim() > 1 ? other : other.unsqueeze(1);
  const Tensor result =
      run(detail::stacked(matrix, batch, own), detail::stacked(lines, batch, 2))[0];
  return result.reshape(batch.then({result.size(1)}).then(other.shape().part(1).part(-1)));
}

// As int64.
Tensor checked_indices(const char* label, const CooMatrix& matrix) {
  const auto& [indices, values, rows, columns] = matrix;
  Tensor wide = detail::as_int64(label, indices);
  if (values.dim() == 0 || indices.shape() != Shape{2, values.size(-1)})
    detail::mismatch(label, "it takes [2, entries] and [..., entries]", {indices, values});
  return wide;
}

// Adds entries[..., k] to element places[k] of a row-major matrix of zeros. A product with the
// identity would spread an infinity along its row, as NaN.
Tensor spread(const Tensor& entries, const std::vector<int64_t>& places, const Shape& shape) {
  const Tensor rows = tensor(places, {Dtype::kInt64, entries.device()});
  const CooMatrix column{stack({rows, zeros_like(rows)}), entries, shape.product(), 1};
  return matmul(column, ones({1}, options_of(entries)))
      .reshape(entries.shape().part(0, -1).then(shape));
}

}  // namespace

Tensor matmul(const IdentityMatrix& matrix, const Tensor& other) {
  if (length_of(other) != matrix.size) {
    fail(Fault::kValue, "ops.matmul: the identity has size ", matrix.size, ", but other has shape ",
         other.shape());
  }
  return other.clone();
}

Tensor matmul(const DiagonalMatrix& matrix, const Tensor& other) {
  const Tensor& diagonal = matrix.diagonal;
  check_fit("ops.diagonal_matmul", "[..., n]",
            diagonal.dim() > 0 && diagonal.size(-1) == length_of(other), diagonal, other);
  return (other.dim() > 1 ? diagonal.unsqueeze(-1) : diagonal) * other;
}

Tensor matmul(const BandedMatrix& matrix, const Tensor& other) {
  const Tensor& bands = matrix.bands;
  check_fit("ops.banded_matmul", "[..., diagonals, n]",
            bands.dim() > 1 && bands.size(-2) > 0 && bands.size(-1) == length_of(other), bands,
            other);
  detail::checked_range("ops.banded_matmul", "upper", matrix.upper, 0, bands.size(-2) - 1);
  return applied(bands, 2, other, [&](const Tensor& a, const Tensor& x) {
    return call(tensor_op<"_patterned_product">(),
                {a.reshape({a.size(0), a.size(1) * a.size(2)}), x}, {.padding = matrix.upper});
  });
}

Tensor matmul(const TriangularMatrix& matrix, const Tensor& other) {
  const Tensor& packed = matrix.packed;
  const int64_t n = length_of(other);
  check_fit("ops.triangular_matmul", "[..., n (n + 1) / 2]",
            packed.dim() > 0 && n >= 0 && n <= INT32_MAX && 2 * packed.size(-1) == n * (n + 1),
            packed, other);
  return applied(packed, 1, other, [&](const Tensor& a, const Tensor& x) {
    return call(tensor_op<"_patterned_product">(), {a, x},
                {.mode = modes::kPacked + (matrix.upper ? modes::kUpper : 0)});
  });
}

Tensor matmul(const CooMatrix& matrix, const Tensor& other) {
  const Tensor places = checked_indices("ops.coo_matmul", matrix);
  if (matrix.columns != length_of(other)) {
    fail(Fault::kValue, "ops.coo_matmul: the matrix has ", matrix.columns,
         " columns, but other has shape ", other.shape());
  }
  return applied(matrix.values, 1, other, [&](const Tensor& a, const Tensor& x) {
    return call(tensor_op<"_sparse_product">(),
                {a, x, places[0].expand(a.shape()), places[1].expand(a.shape())}, {},
                detail::letters("l", {matrix.rows}));
  });
}

Tensor dense(const IdentityMatrix& matrix) { return eye(matrix.size, {}, matrix.options); }

Tensor dense(const DiagonalMatrix& matrix) {
  const Tensor& diagonal = matrix.diagonal;
  return where(eye(diagonal.size(-1), {}, {Dtype::kBool, diagonal.device()}),
               diagonal.unsqueeze(-1), 0);
}

Tensor dense(const BandedMatrix& matrix) {
  const Tensor& bands = matrix.bands;
  if (bands.dim() < 2 || bands.size(-2) == 0)
    detail::mismatch("engine.dense", "bands are [..., diagonals, n]", {bands});
  const int64_t diagonals = bands.size(-2);
  const int64_t n = bands.size(-1);
  detail::checked_range("engine.dense", "upper", matrix.upper, 0, diagonals - 1);
  detail::checked_count({n, n}, bands.dtype(), bands.device());
  std::vector<int64_t> stored;
  std::vector<int64_t> places;
  for (int64_t entry = 0; entry < diagonals * n; ++entry) {
    const int64_t column = entry % n;
    const int64_t row = column + (entry / n) - matrix.upper;
    if (row < 0 || row >= n) continue;
    stored.push_back(entry);
    places.push_back((row * n) + column);
  }
  const Tensor entries = bands.reshape(bands.shape().part(0, -2).then({diagonals * n}));
  return spread(index_select(entries, -1, tensor(stored)), places, {n, n});
}

Tensor dense(const TriangularMatrix& matrix) {
  const Tensor& packed = matrix.packed;
  const int64_t count = packed.dim() > 0 ? packed.size(-1) : 0;
  const auto n = static_cast<int64_t>(std::sqrt(2.0 * static_cast<double>(count)));
  if (packed.dim() == 0 || n * (n + 1) / 2 != count)
    detail::mismatch("engine.dense", "a packed triangle is [..., n (n + 1) / 2]", {packed});
  std::vector<int64_t> places;
  places.reserve(count);
  for (int64_t row = 0; row < n; ++row) {
    for (int64_t column = matrix.upper ? row : 0; column < (matrix.upper ? n : row + 1); ++column)
      places.push_back((row * n) + column);
  }
  return spread(packed, places, {n, n});
}

Tensor dense(const CooMatrix& matrix) {
  const auto indices = checked_indices("engine.dense", matrix).to_vector<int64_t>();
  const Shape shape{matrix.rows, matrix.columns};
  detail::checked_count(shape, matrix.values.dtype(), matrix.values.device());
  std::vector<int64_t> places(indices.size() / 2);
  for (size_t k = 0; k < places.size(); ++k) {
    const int64_t row = indices[k];
    const int64_t column = indices[places.size() + k];
    if (row < 0 || row >= matrix.rows || column < 0 || column >= matrix.columns) {
      fail(Fault::kIndex, "engine.dense: entry ", k, " is at (", row, ", ", column,
           "), outside shape ", shape);
    }
    places[k] = (row * matrix.columns) + column;
  }
  return spread(matrix.values, places, shape);
}

Tensor solve_triangular(const Tensor& a, const Tensor& b, bool upper, bool left,
                        bool unitriangular) {
  const bool is_flipped = !left && b.dim() > 1;
  const Tensor side = is_flipped ? b.transpose() : b;
  if (a.shape().part(-2) != Shape{length_of(side), length_of(side)}) {
    detail::mismatch(
        "ops.solve_triangular",
        left ? "it takes [..., n, n] and [..., n, k]" : "it takes [..., n, n] and [..., k, n]",
        {a, b});
  }
  const int64_t mode =
      (upper == left ? modes::kUpper : 0) + (unitriangular ? modes::kUnitDiagonal : 0);
  const auto wide = [](const Tensor& x) {
    return x.to(detail::widened(detail::floating("ops.solve_triangular", x).dtype()));
  };
  const Tensor result =
      applied(wide(left ? a : a.transpose()), 2, wide(side), [&](const Tensor& m, const Tensor& x) {
        return call(tensor_op<"_solve_triangular">(), {m, x}, {.mode = mode});
      });
  return (is_flipped ? result.transpose() : result).to(a.dtype());
}

}  // namespace tensorad::engine
