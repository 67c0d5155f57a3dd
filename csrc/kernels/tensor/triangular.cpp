// Solves a x = b for a triangular a, a block of rows at a time. A matrix product gives what the
// rows already solved contribute to the block, and substitution does the rest.
#include "core/launch.h"
#include "kernels/tensor/modes.h"
#include "kernels/tensor/product_steps.h"
#include "kernels/tensor/strip.h"

namespace tensorad::TENSORAD_TARGET::tensor {
namespace {

constexpr int kBlockRows = 48;

// A lane owns a column of a sample.
template <class S, class Own>
struct Substitute {
  Array a, b;
  Port x, known;  // that product, [batch, rows, width]; absent for the first block
  int64_t size, width;
  bool is_upper, has_unit_diagonal;
  int64_t first = 0;
  int rows = 0;

  TENSORAD_INLINE void operator()(int64_t sample, int64_t column, int count) const {
    const auto row_of = [&](int step) { return first + (is_upper ? rows - 1 - step : step); };
    typename Own::V solved[kBlockRows];
    for (int step = 0; step < rows; ++step) {
      const int64_t row = row_of(step);
      const auto entry = [&](int64_t other) {
        return read<S>(a.port,
                       (sample * a.strides[2]) + (row * a.strides[1]) + (other * a.strides[0]));
      };
      typename Own::V sum{};
      for (int done = 0; done < step; ++done) sum += solved[done] * entry(row_of(done));
      if (known.data != nullptr)
        sum += Own::load(known, (((sample * rows) + row - first) * width) + column, count);
      const int64_t given =
          (sample * b.strides[2]) + (row * b.strides[1]) + (column * b.strides[0]);
      sum = Own::load(b.port, given, count, b.strides[0]) - sum;
      solved[step] = has_unit_diagonal ? sum : sum / entry(row);
      Own::save(x, (((sample * size) + row) * width) + column, count, solved[step]);
    }
  }
};

}  // namespace

void solve_triangular(const TensorCall& call) {
  const int64_t batch = call.size('b');
  const int64_t size = call.size('m');
  const int64_t width = call.size('o');
  const Array& a = call.inputs[0];
  const Port& x = call.outputs[0].port;
  const bool is_upper = (call.attributes.mode & modes::kUpper) != 0;
  if (batch * width == 0) return;
  with_strips(call.dtype, width, [&]<class S, class Own> {
    Substitute<S, Own> kernel{
        a,    call.inputs[1], x,        {},
        size, width,          is_upper, (call.attributes.mode & modes::kUnitDiagonal) != 0};
    ProductSteps steps(call.context);
    for (int64_t done = 0; done < size; done += kBlockRows) {
      kernel.rows = static_cast<int>(smaller<int64_t>(kBlockRows, size - done));
      kernel.first = is_upper ? size - done - kernel.rows : done;
      if (done == kBlockRows)
        kernel.known = {call.context.allocate<S>(batch * kBlockRows * width), 0, call.dtype};
      if (done > 0) {
        const int64_t from = is_upper ? size - done : 0;
        const Port corner = moved<S>(a.port, (kernel.first * a.strides[1]) + (from * a.strides[0]));
        const ProductSteps::Lines rows{corner, kernel.rows, a.strides[2], a.strides[1],
                                       a.strides[0]};
        const ProductSteps::Lines solved{moved<S>(x, from * width), width, size * width, 1, width};
        steps.multiply(rows, solved, batch, done, kernel.known);
      }
      for_each<Own::kStep>(call.context, {batch, width, kernel.rows * kernel.rows / 16}, kernel);
    }
  });
}

}  // namespace tensorad::TENSORAD_TARGET::tensor
