// Products with square matrices that are banded or packed triangular, and the gradient by their
// entries. A band is [diagonals, columns], from the highest diagonal down. A triangle is its rows,
// one after another.
#include "core/launch.h"
#include "kernels/tensor/entry_points.h"
#include "kernels/tensor/modes.h"
#include "kernels/tensor/structured.h"

namespace tensorad::TENSORAD_TARGET::tensor {
namespace {

struct Pattern {
  int64_t size, entries, width;
  int64_t below, above;  // diagonals on each side of the main one
  bool is_packed, is_transposed;

  explicit Pattern(const TensorCall& call)
      : size(call.size('m')),
        entries(call.size('k')),
        width(call.size('o')),
        is_packed((call.attributes.mode & modes::kPacked) != 0),
        is_transposed((call.attributes.mode & modes::kTransposed) != 0) {
    if (is_packed) {
      above = (call.attributes.mode & modes::kUpper) != 0 ? size - 1 : 0;
      below = size - 1 - above;
    } else {
      above = call.attributes.padding;
      below = (entries / larger<int64_t>(size, 1)) - 1 - above;
    }
  }

  [[nodiscard]] TENSORAD_INLINE int64_t place(int64_t row, int64_t column) const {
    if (!is_packed) return ((above + row - column) * size) + column;
    const int64_t triangle = row * (row + 1) / 2;
    return (above == 0 ? triangle : (row * size) - triangle) + column;
  }
};

// A lane owns a column of a row of the result.
template <class S, class Own>
struct PatternedProduct : Pattern {
  Port matrix, x, y;

  TENSORAD_INLINE void operator()(int64_t sample, int64_t item, int /*count*/) const {
    const int64_t first = take(item, divide_up(width, Own::kStep)) * Own::kStep;
    const auto count = static_cast<int>(smaller<int64_t>(Own::kStep, width - first));
    const int64_t i = item;
    const int64_t end = smaller(size, i + 1 + (is_transposed ? below : above));
    typename Own::Total sum{};
    for (auto j = larger<int64_t>(i - (is_transposed ? above : below), 0); j < end; ++j) {
      const int64_t entry = (sample * entries) + (is_transposed ? place(j, i) : place(i, j));
      sum += convert<double>(Own::load(x, (((sample * size) + j) * width) + first, count) *
                             read<S>(matrix, entry));
    }
    Own::save(y, (((sample * size) + i) * width) + first, count, convert<Real<S>>(sum));
  }
};

// Some threads own a column of a diagonal of the band, or of a row of the whole square.
template <class S, class Own>
struct PatternedOuter : Pattern {
  RowDots<S, Own> dots;
  Port matrix;
  int64_t lines;

  TENSORAD_INLINE void operator()(int64_t sample, int64_t j, int /*count*/) const {
    const int64_t rank = take(j, dots.sharers);
    const int64_t line = take(sample, lines);
    const int64_t i = is_packed ? line : j + line - above;
    if (j - i > above || i - j > below) return;
    const int64_t rows[] = {(sample * size) + (is_transposed ? j : i),
                            (sample * size) + (is_transposed ? i : j)};
    const Real<S> dot = i >= 0 && i < size ? dots(rows[0], rows[1], rank) : 0;
    if (rank == 0) write<S>(matrix, (sample * entries) + place(i, j), dot);
  }
};

}  // namespace

void multiply_patterned(const TensorCall& call) {
  const Pattern pattern(call);
  with_strips(call.dtype, pattern.width, [&]<class S, class Own> {
    const Work work{call.size('b'), pattern.size * divide_up(pattern.width, Own::kStep),
                    1 + pattern.below + pattern.above};
    for_each<1>(call.context, work,
                PatternedProduct<S, Own>{pattern, call.inputs[0].port, call.inputs[1].port,
                                         call.outputs[0].port});
  });
}

void outer_patterned(const TensorCall& call) {
  const Pattern pattern(call);
  const int64_t lines = 1 + pattern.below + pattern.above;
  with_strips(call.dtype, pattern.width, [&]<class S, class Own> {
    const RowDots<S, Own> dots(call, pattern.width);
    for_each<1>(call.context,
                {call.size('b') * lines, pattern.size * dots.sharers, 1 + (pattern.width / 8)},
                PatternedOuter<S, Own>{pattern, dots, call.outputs[0].port, lines});
  });
}

}  // namespace tensorad::TENSORAD_TARGET::tensor
