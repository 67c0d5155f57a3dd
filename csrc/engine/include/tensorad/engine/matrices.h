// Matrices that are stored compactly. Each stands on the left of `other`, which is a vector or has
// matrices whose batches broadcast with its own. Products are differentiable in both.
#pragma once

#include <tensorad/engine/creation.h>

namespace tensorad::engine {

struct IdentityMatrix {
  int64_t size = 0;
  Options options{};  // of its dense form
};

struct DiagonalMatrix {
  Tensor diagonal;  // [..., n]
};

// Entry (i, j) is bands[upper + i - j, j], as in LAPACK. The corners are not read.
struct BandedMatrix {
  Tensor bands;       // [..., diagonals, n]
  int64_t upper = 0;  // how many diagonals are above the main one
};

struct TriangularMatrix {
  Tensor packed;  // [..., n (n + 1) / 2]: the triangle, row by row
  bool upper = false;
};

// Entries at one place add up.
struct CooMatrix {
  Tensor indices;  // [2, entries]: rows and columns
  Tensor values;   // [..., entries]
  int64_t rows = 0, columns = 0;
};

Tensor matmul(const IdentityMatrix& matrix, const Tensor& other);
Tensor matmul(const DiagonalMatrix& matrix, const Tensor& other);
Tensor matmul(const BandedMatrix& matrix, const Tensor& other);
Tensor matmul(const TriangularMatrix& matrix, const Tensor& other);
Tensor matmul(const CooMatrix& matrix, const Tensor& other);

// Differentiable in the entries. That of a CooMatrix waits for the device.
Tensor dense(const IdentityMatrix& matrix);
Tensor dense(const DiagonalMatrix& matrix);
Tensor dense(const BandedMatrix& matrix);
Tensor dense(const TriangularMatrix& matrix);
Tensor dense(const CooMatrix& matrix);

// x with a x = b, or unless `left`, x a = b. The rest of the dense `a` is not read.
Tensor solve_triangular(const Tensor& a, const Tensor& b, bool upper, bool left = true,
                        bool unitriangular = false);

}  // namespace tensorad::engine
