// The CPU's top-k and partition.
#pragma once

#include <algorithm>
#include <numeric>

#include "kernels/tensor/selection.h"

namespace tensorad::TENSORAD_TARGET::tensor {

// A task takes whole rows. It keeps those that might be chosen, and halves them when they fill up.
template <class S>
void run_top(const Context& context, const TopK<S>& job) {
  using Rank = typename TopK<S>::Rank;
  const int64_t tasks =
      std::clamp<int64_t>(job.rows * job.length / kTaskElements, 1, smaller<int64_t>(job.rows, 64));
  const int64_t room = (2 * job.chosen) + 16;
  auto* ranks = context.allocate<Rank>(tasks * room);
  context.run_tasks(tasks, [&](int64_t task) {
    Rank* kept = ranks + (task * room);
    for (int64_t row = job.rows * task / tasks; row < job.rows * (task + 1) / tasks; ++row) {
      Rank bar{~typename TopK<S>::Key{0}, job.length};
      int64_t count = 0;
      for (int64_t i = 0; i < job.length; ++i) {
        if (const Rank own = job.rank(row, i); own < bar) kept[count++] = own;
        if (count < room) continue;
        std::nth_element(kept, kept + job.chosen, kept + count);
        bar = kept[count = job.chosen];
      }
      std::partial_sort(kept, kept + job.chosen, kept + count);
      for (int64_t k = 0; k < job.chosen; ++k) job.move(row, kept[k].index, k);
    }
  });
}

template <class S>
void run_partition(const Context& context, Partition<S> job) {
  job.split(context, 64);
  const auto each_element = [&](int64_t task, auto body) {
    const int64_t row = task / job.parts;
    const int64_t first = task % job.parts * job.span;
    const Real<S> pivot = read_or_constant<S>(job.pivots, row);
    for (int64_t i = first; i < smaller(job.length, first + job.span); ++i)
      body(row, i, job.at(row, i) < pivot);
  };
  context.run_tasks(job.rows * job.parts, [&](int64_t task) {
    int64_t count = 0;
    each_element(task,
                 [&](int64_t /*row*/, int64_t /*i*/, bool is_below) { count += is_below ? 1 : 0; });
    job.counts[task] = count;
  });
  context.run_tasks(job.rows * job.parts, [&](int64_t task) {
    const int64_t* counts = job.counts + (task - (task % job.parts));
    const int64_t total = std::accumulate(counts, counts + job.parts, int64_t{0});
    int64_t before = std::accumulate(counts, counts + (task % job.parts), int64_t{0});
    if (task % job.parts == 0) job.below[task / job.parts] = total;
    each_element(task, [&](int64_t row, int64_t i, bool is_below) {
      job.move(row, i, is_below ? before : total + i - before);
      before += is_below ? 1 : 0;
    });
  });
}

}  // namespace tensorad::TENSORAD_TARGET::tensor
