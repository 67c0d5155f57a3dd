// Products with matrices that are lists of entries, in any order and with repeats, and the gradient
// by those entries. On a GPU, where indices are not checked first, a bad one gives NaN.
#include "core/launch.h"
#include "kernels/tensor/entry_points.h"
#include "kernels/tensor/grouping.h"
#include "kernels/tensor/structured.h"

namespace tensorad::TENSORAD_TARGET::tensor {
namespace {

struct Entries {
  Lookup rows, columns;
  int64_t width;

  explicit Entries(const TensorCall& call)
      : rows(indices(call, 2, 'l')), columns(indices(call, 3, 'm')), width(call.size('o')) {}

  static Lookup indices(const TensorCall& call, int input, char letter) {
    return {static_cast<const int64_t*>(call.inputs[input].port.data), call.size('b'),
            call.size(letter), call.size('o'), call.size('k')};
  }
};

// A lane owns a column of a row of the result, and adds that row's entries in their order.
template <class S, class Own>
struct SparseProduct : Entries {
  Grouping grouped;
  Port values, x, y;

  TENSORAD_INLINE void operator()(int64_t row, int64_t first, int count) const {
    const bool has_every_entry = grouped.starts[rows.rows()] == rows.groups * rows.count;
    typename Own::Total sum = has_every_entry ? 0 : kNaN<double>;
    for (int64_t at = grouped.starts[row]; at < grouped.starts[row + 1]; ++at) {
      const int64_t entry = grouped.places[at];
      if (columns.is_inside(entry)) {
        sum += convert<double>(Own::load(x, (columns.row_of(entry) * width) + first, count) *
                               read<S>(values, entry));
      } else {
        sum += kNaN<double>;
      }
    }
    Own::save(y, (row * width) + first, count, convert<Real<S>>(sum));
  }
};

// Some threads own an entry.
template <class S, class Own>
struct SparseOuter : Entries {
  RowDots<S, Own> dots;
  Port values;

  TENSORAD_INLINE void operator()(int64_t /*row*/, int64_t entry, int /*count*/) const {
    const int64_t rank = take(entry, dots.sharers);
    const Real<S> dot = rows.is_inside(entry) && columns.is_inside(entry)
                            ? dots(rows.row_of(entry), columns.row_of(entry), rank)
                            : kNaN<Real<S>>;
    if (rank == 0) write<S>(values, entry, dot);
  }
};

}  // namespace

void multiply_sparse(const TensorCall& call) {
  const Entries entries(call);
  const int64_t rows = entries.rows.rows();
  if (rows * entries.width == 0) return;
  const Grouping grouped = group_by_row(call.context, entries.rows);
  with_strips(call.dtype, entries.width, [&]<class S, class Own> {
    for_each<Own::kStep>(call.context, {rows, entries.width, 1 + (call.size('k') / call.size('l'))},
                         SparseProduct<S, Own>{entries, grouped, call.inputs[0].port,
                                               call.inputs[1].port, call.outputs[0].port});
  });
}

void outer_sparse(const TensorCall& call) {
  const Entries entries(call);
  with_strips(call.dtype, entries.width, [&]<class S, class Own> {
    const RowDots<S, Own> dots(call, entries.width);
    for_each<1>(call.context,
                {1, call.size('b') * call.size('k') * dots.sharers, 1 + (entries.width / 8)},
                SparseOuter<S, Own>{entries, dots, call.outputs[0].port});
  });
}

}  // namespace tensorad::TENSORAD_TARGET::tensor
