// How attention is cut into tasks, and how the results of its splits are joined.
#pragma once

#include "kernels/tensor/attention.h"
#include "kernels/tensor/sums.h"

namespace tensorad::TENSORAD_TARGET::tensor {

// A task is a block of one side's rows against one split of the other side. There are several
// splits only if the tasks would otherwise be fewer than `enough`.
struct AttentionTasks {
  static constexpr int kSpanStep = 128;

  int64_t groups, rows, block_rows, blocks, span, splits, tasks;

  AttentionTasks(const Attention& job, int64_t rows, int64_t others, int64_t block_rows,
                 int64_t enough)
      : groups(job.groups),
        rows(rows),
        block_rows(block_rows),
        blocks(divide_up(rows, block_rows)) {
    constexpr int64_t kShortestSpan = 256;
    const int64_t whole = job.batch * groups * blocks;
    const auto wanted = larger<int64_t>(enough / larger<int64_t>(whole, 1), 1);
    span = larger(divide_up(others, wanted * kSpanStep) * kSpanStep, kShortestSpan);
    splits = larger<int64_t>(divide_up(others, span), 1);
    tasks = whole * splits;
  }

  struct Task {
    int64_t sample, group, split;
    Stretch own, others;
  };

  // Blocks come from the two ends in turn, since under a causal mask their costs rise steadily.
  [[nodiscard]] TENSORAD_INLINE Task task(int64_t number) const {
    const int64_t turn = take(number, blocks);
    const int64_t first = (turn % 2 == 0 ? turn / 2 : blocks - 1 - (turn / 2)) * block_rows;
    const int64_t split = take(number, splits);
    const int64_t group = take(number, groups);
    return {number,
            group,
            split,
            {first, smaller(rows, first + block_rows)},
            {split * span, (split + 1) * span}};
  }
};

// A contiguous result. If there are several splits, each writes its part of [splits, size] instead.
template <class S>
struct SplitRows {
  GroupRows whole;
  int64_t size;
  Real<S>* parts = nullptr;

  SplitRows(const Context& context, const Attention& job, const AttentionTasks& plan,
            const GroupRows& whole)
      : whole(whole), size(job.batch * job.groups * whole.rows * whole.columns) {
    if (plan.splits > 1 && is_wanted()) parts = context.allocate<Real<S>>(plan.splits * size);
  }

  [[nodiscard]] TENSORAD_HOST_INLINE bool is_wanted() const { return whole.port.data != nullptr; }

  // Calls write.operator()<E>(rows) with the split's target, whose elements are E.
  template <class Write>
  TENSORAD_INLINE void put(int64_t split, Write write) const {
    if (parts != nullptr) {
      GroupRows part = whole;
      part.port.data = parts + (split * size);
      write.template operator()<Real<S>>(part);
    } else if (is_wanted()) {
      write.template operator()<S>(whole);
    }
  }

  void add_up(const Context& context, int64_t splits) const {
    if (parts != nullptr) sum_rows(context, parts, splits, size, whole.port);
  }
};

// A query that sees nothing has a peak of 0 and a share of 0, and so a result of 0. The two are not
// joined in one logarithm, where a peak near a mask of -1e30 would swallow the total.
template <class V>
TENSORAD_INLINE V finite_peak(const V& peak) {
  return keep(peak != V(-kInfinity<Element<V>>), peak);
}

template <class V>
TENSORAD_INLINE V share_of(const V& total) {
  return keep(total != V(), V(Element<V>(1)) / total);
}

// What the forward pass writes. A split writes its sums, its peak and its total, as they are.
template <class S>
struct Attended {
  using T = Real<S>;

  SplitRows<S> result;
  SplitRows<T> peaks, shares;
  int64_t splits;

  Attended(const TensorCall& call, const Attention& job, const AttentionTasks& plan)
      : result(call.context, job, plan, job.by_query(call.outputs[0], job.width)),
        peaks(call.context, job, plan, job.by_query(call.outputs[1], 1)),
        shares(call.context, job, plan, job.by_query(call.outputs[2], 1)),
        splits(plan.splits) {}

  // Turns a peak and a total into what is written for them, and gives the factor of the sums.
  template <class V>
  TENSORAD_INLINE V finish(V& peak, V& total) const {
    if (splits > 1) return T(1);
    peak = finite_peak(peak);
    return total = share_of(total);
  }

  void join(const Context& context) const {
    if (splits > 1) for_each<1>(context, {peaks.size, result.whole.columns + 1, splits}, *this);
  }

  // A thread owns an element of the result. One more for each query writes its peak and its share.
  TENSORAD_INLINE void operator()(int64_t query, int64_t column, int /*count*/) const {
    const int64_t width = result.whole.columns;
    const int64_t end = splits * peaks.size;
    T peak = -kInfinity<T>;
    for (int64_t at = query; at < end; at += peaks.size) peak = larger(peak, peaks.parts[at]);
    peak = finite_peak(peak);
    double total = 0;
    double sum = 0;
    for (int64_t at = query; at < end; at += peaks.size) {
      const double kept = exp(peaks.parts[at] - peak);
      total += kept * shares.parts[at];
      if (column < width) sum += kept * result.parts[(at * width) + column];
    }
    if (column < width) {
      write<S>(result.whole.port, (query * width) + column, static_cast<T>(sum * share_of(total)));
    } else {
      write<T>(peaks.whole.port, query, peak);
      write<T>(shares.whole.port, query, static_cast<T>(share_of(total)));
    }
  }
};

}  // namespace tensorad::TENSORAD_TARGET::tensor
