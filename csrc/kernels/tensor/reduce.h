// The driver of reductions over any axes. A Reducer is a Kernel of map.h, whose outputs it may
// write on the way, with kResults more operands after them, and in place of operator():
//   Lane, add(lane, in, out, live, count)   a short run's state; `count` numbers the run's elements
//   Total, close(lane, i, place)            that of lane i in float64; place(count) is an index
//   empty(), merge(a, b)
//   finish(total, results)
//
// Chunks lie along the reduced axes or along the kept ones, whichever is nearer in memory. The
// order of every sum depends on sizes and strides alone.
#pragma once

#include "kernels/tensor/map.h"

namespace tensorad::TENSORAD_TARGET::tensor {

template <int kCount>
struct Totals {
  double of[kCount];
};

template <class S, class Reducer>
struct Reduction {
  using Total = typename Reducer::Total;
  static constexpr int kFirstResult = Reducer::kInputs + Reducer::kOutputs;
  static constexpr int kOperands = kFirstResult + Reducer::kResults;
  using At = Cursor<kOperands>;

  Reducer reducer;
  Ports<S, Reducer> ports;
  Space<kOperands> kept, reduced;
  Port results[Reducer::kResults] = {};
  // The reduced items are split into spans, with totals [splits, kept items, kept step] if several.
  int64_t span = 0;
  int64_t splits = 1;
  Total* partials = nullptr;

  void split(const Context& context, int64_t items) {
    span = items;
    splits = larger<int64_t>(divide_up(reduced.items, span), 1);
    if (splits > 1) partials = context.allocate<Total>(splits * elements());
  }

  [[nodiscard]] TENSORAD_HOST_INLINE int64_t elements() const { return kept.items * kept.step; }

  // Hands over the total of element i of a kept item, which is `at`.
  TENSORAD_INLINE void put(int64_t split, int64_t item, const At& at, int i,
                           const Total& total) const {
    if (splits > 1) {
      partials[(split * elements()) + (item * kept.step) + i] = total;
    } else {
      finish(at, i, total);
    }
  }

  TENSORAD_INLINE void finish(const At& at, int i, const Total& total) const {
    double values[Reducer::kResults];
    reducer.finish(total, values);
    TENSORAD_UNROLL
    for (int k = 0; k < Reducer::kResults; ++k) {
      const int64_t offset = at.offset[kFirstResult + k] + (i * kept.strides[0][kFirstResult + k]);
      write_result(results[k], offset, values[k]);
    }
  }

  // Merges every `stride`th of an element's partial totals, from `first` and below `end`.
  [[nodiscard]] TENSORAD_INLINE Total gathered(int64_t element, int64_t first, int64_t end,
                                               int stride) const {
    Total total = Reducer::empty();
    TENSORAD_UNROLL_BY(4)
    for (int64_t split = first; split < end; split += stride)
      total = Reducer::merge(total, partials[(split * elements()) + element]);
    return total;
  }
};

}  // namespace tensorad::TENSORAD_TARGET::tensor

#ifdef __CUDACC__
#include "kernels/tensor/reduce_cuda.cuh"
#else
#include "kernels/tensor/reduce_cpu.h"
#endif

namespace tensorad::TENSORAD_TARGET::tensor {

// The operand that varies along the most elements, and so decides the order of the work.
inline int largest_operand(const TensorCall& call, const Array* operands, int count) {
  int lead = 0;
  int64_t most = 0;
  for (int i = 0; i < count; ++i) {
    int64_t elements = 1;
    for (int axis = 0; axis < kMaxRank; ++axis)
      elements *= operands[i].strides[axis] != 0 ? call.sizes[axis] : 1;
    if (elements > most) lead = i;
    most = larger(most, elements);
  }
  return lead;
}

template <class S, class Reducer>
void reduce(const TensorCall& call, int64_t axes, const Array* operands, const Reducer& reducer) {
  using Job = Reduction<S, Reducer>;
  const int lead = largest_operand(call, operands, Job::kFirstResult);
  Job job{reducer,
          Ports<S, Reducer>(operands),
          {call.sizes, ~axes, operands, lead},
          {call.sizes, axes, operands, lead}};
  if (job.kept.items == 0) return;
  for (int k = 0; k < Reducer::kResults; ++k) job.results[k] = operands[Job::kFirstResult + k].port;
  // Lower is better. A run that fills little of a chunk wastes the rest.
  const auto cost = [&](const auto& space) {
    const int64_t stride = space.strides[0][lead];
    return std::pair(4 * space.sizes[0] <= kChunk<S> || space.sizes[0] == 1,
                     static_cast<uint64_t>(stride) - 1);
  };
  if (cost(job.reduced) <= cost(job.kept)) {
    job.reduced.take_steps_of(kChunk<S>);
    run_reduction<true>(call.context, job);
  } else {
    job.kept.take_steps_of(kChunk<S>);
    run_reduction<false>(call.context, job);
  }
}

}  // namespace tensorad::TENSORAD_TARGET::tensor
