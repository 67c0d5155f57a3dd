// The CPU's side of reduce.h. A task takes some kept items, and one span of the reduced ones.
#pragma once

namespace tensorad::TENSORAD_TARGET::tensor {

// Kept chunks that walk down the reduced axes together, so that each row is read a page at a time.
inline constexpr int kStripItems = 64;

template <class S, class Reducer>
inline void add_chunk(const Reduction<S, Reducer>& job, typename Reducer::Lane& lane,
                      const typename Reduction<S, Reducer>::At& at, const int64_t* stride,
                      Real<S> count) {
  Fetched<S, Reducer> fetched;
  job.ports.start(at, stride, fetched);
  job.ports.finish(at, stride, fetched, [&](int /*part*/, const auto* in, auto* out) {
    job.reducer.add(lane, in, out, first_lanes<Real<S>>(at.count), count);
  });
}

template <class S, class Reducer>
TENSORAD_OUTLINE void reduce_rows(const Reduction<S, Reducer> job, int64_t first, int64_t last,
                                  int64_t split) {
  const int64_t begin = split * job.span;
  const int64_t end = smaller(job.reduced.items, begin + job.span);
  const auto lanes = static_cast<int>(smaller<int64_t>(kChunk<S>, job.reduced.sizes[0]));
  job.kept.walk(first, last, [&](const auto& row) {
    typename Reducer::Lane lane;
    Real<S> count = 0;
    job.reduced.walk(begin, end, [&](const auto& at) {
      add_chunk(job, lane, row + at, job.reduced.strides[0], count++);
    });
    auto total = Reducer::empty();
    for (int i = 0; i < lanes; ++i) {
      const auto place = [&](int64_t number) { return ((begin + number) * kChunk<S>)+i; };
      total = Reducer::merge(total, job.reducer.close(lane, i, place));
    }
    job.put(split, first++, row, 0, total);
  });
}

template <class S, class Reducer>
TENSORAD_OUTLINE void reduce_columns(const Reduction<S, Reducer> job, int64_t first, int64_t last,
                                     int64_t split) {
  const int64_t begin = split * job.span;
  typename Reducer::Lane lanes[kStripItems];
  typename Reduction<S, Reducer>::At columns[kStripItems];
  int width = 0;
  job.kept.walk(first, last, [&](const auto& at) { columns[width++] = at; });
  Real<S> count = 0;
  job.reduced.walk(begin, smaller(job.reduced.items, begin + job.span), [&](const auto& row) {
    for (int k = 0; k < width; ++k)
      add_chunk(job, lanes[k], row + columns[k], job.kept.strides[0], count);
    ++count;
  });
  const auto place = [&](int64_t number) { return begin + number; };
  for (int k = 0; k < width; ++k) {
    for (int i = 0; i < columns[k].count; ++i)
      job.put(split, first + k, columns[k], i, job.reducer.close(lanes[k], i, place));
  }
}

// The rounding error of a tree of sums grows only with its depth.
template <class S, class Reducer>
// NOLINTNEXTLINE(misc-no-recursion): each call halves the range
typename Reducer::Total merged_by_halves(const Reduction<S, Reducer>& job, int64_t element,
                                         int64_t first, int64_t end) {
  if (end - first <= 8) return job.gathered(element, first, end, 1);
  const int64_t middle = (first + end) / 2;
  return Reducer::merge(merged_by_halves(job, element, first, middle),
                        merged_by_halves(job, element, middle, end));
}

template <bool kAlongRows, class S, class Reducer>
void run_reduction(const Context& context, Reduction<S, Reducer>& job) {
  constexpr int64_t kTaskItems = kTaskElements / kChunk<S>;
  job.split(context, kAlongRows ? kTaskItems : 1024);
  const int64_t group =
      kAlongRows ? divide_up(kTaskItems, smaller(job.reduced.items, job.span) + 4) : kStripItems;
  const int64_t groups = divide_up(job.kept.items, group);
  const auto run = [&](int64_t task) {
    const int64_t first = task % groups * group;
    const int64_t last = smaller(job.kept.items, first + group);
    if constexpr (kAlongRows) {
      reduce_rows(job, first, last, task / groups);
    } else {
      reduce_columns(job, first, last, task / groups);
    }
  };
  context.run_tasks(groups * job.splits, run);
  if (job.splits == 1) return;
  int64_t item = 0;
  job.kept.walk(0, job.kept.items, [&](const auto& at) {
    for (int i = 0; i < at.count; ++i)
      job.finish(at, i, merged_by_halves(job, (item * job.kept.step) + i, 0, job.splits));
    ++item;
  });
}

}  // namespace tensorad::TENSORAD_TARGET::tensor
