// Rows of a table by index, and the transpose, which sums rows into a table.
#include "kernels/tensor/entry_points.h"
#include "kernels/tensor/grouping.h"
#include "kernels/tensor/map.h"

namespace tensorad::TENSORAD_TARGET::tensor {
namespace {

Lookup lookup_of(const TensorCall& call) {
  return {static_cast<const int64_t*>(call.inputs[1].port.data),
          call.size('g'),
          call.size('l'),
          call.size('c'),
          call.size('m'),
          call.attributes.padding};
}

template <class S>
struct Take : Lookup {
  Port table, rows;
  bool clears_padding;

  TENSORAD_INLINE void operator()(int64_t i, int64_t first, int elements) const {
    Port source = table;
    if (!is_inside(i)) source = {nullptr, kNaN<double>};
    if (clears_padding && indices[i] == padding) source = {};
    const auto raw =
        fetch<S, S>(source, is_inside(i) ? (row_of(i) * width) + first : 0, 1, elements);
    Lanes<Real<S>> parts[kParts<S>];
    unrolled<kParts<S>>([&]<int kI> { parts[kI] = widen<S, S>(source, raw, kI); });
    store<S, S>(rows, (i * width) + first, 1, elements, parts);
  }
};

// So that a common index does not leave all its work to one thread, a first launch sums each
// aligned run of sorted places that has one key. Those sums are in `runs`, [runs, width].
inline constexpr int kRun = 128;

template <class S, bool kSumsRuns>
struct Put : Grouping {
  using T = Real<S>;

  int64_t width;
  Port rows, runs, table;

  TENSORAD_INLINE void operator()(int64_t row, int64_t first, int elements) const {
    Sum<T> sums[kParts<S>];
    const auto add = [&]<class E>(const Port& port, int64_t place, E /*type*/) {
      const auto raw = fetch<S, E>(port, (place * width) + first, 1, elements);
      unrolled<kParts<S>>([&]<int kI> { sums[kI].add(widen<S, E>(port, raw, kI)); });
    };
    const int64_t begin = kSumsRuns ? row * kRun : starts[row];
    const int64_t end = kSumsRuns ? begin + kRun : starts[row + 1];
    if (kSumsRuns && keys[begin] != keys[end - 1]) return;
    const int64_t first_run = divide_up(begin, kRun);
    const int64_t whole = kSumsRuns ? 0 : larger<int64_t>((end / kRun) - first_run, 0);
    TENSORAD_UNROLL_BY(4)
    for (int64_t i = begin; i < end - (whole * kRun); ++i)
      add(rows, places[i < first_run * kRun ? i : i + (whole * kRun)], S());
    TENSORAD_UNROLL_BY(4)
    for (int64_t run = first_run; run < first_run + whole; ++run) add(runs, run, T());
    Lanes<T> parts[kParts<S>];
    unrolled<kParts<S>>([&]<int kI> { parts[kI] = sums[kI].total(); });
    store<S, std::conditional_t<kSumsRuns, T, S>>(kSumsRuns ? runs : table, (row * width) + first,
                                                  1, elements, parts);
  }
};

}  // namespace

void take_rows(const TensorCall& call) {
  const Lookup lookup = lookup_of(call);
  with_storage(call.dtype, [&]<class S> {
    for_each<kChunk<S>>(
        call.context, {lookup.groups * lookup.count, lookup.width, 1},
        Take<S>{lookup, call.inputs[0].port, call.outputs[0].port, call.attributes.mode != 0});
  });
}

void put_rows(const TensorCall& call) {
  const Context& context = call.context;
  const Lookup lookup = lookup_of(call);
  const int64_t count = lookup.groups * lookup.count;
  const int64_t rows = lookup.rows();
  if (rows * lookup.width == 0) return;
  const Grouping grouped = group_by_row(context, lookup);
  with_storage(call.dtype, [&]<class S> {
    const Port runs{context.allocate<Real<S>>(count / kRun * lookup.width)};
    const auto launch = [&]<bool kSumsRuns>(Work work) {
      for_each<kChunk<S>>(context, work,
                          Put<S, kSumsRuns>{grouped, lookup.width, call.inputs[0].port, runs,
                                            call.outputs[0].port});
    };
    launch.template operator()<true>({count / kRun, lookup.width, kRun});
    launch.template operator()<false>({rows, lookup.width, 1 + (count / rows)});
  });
}

}  // namespace tensorad::TENSORAD_TARGET::tensor
