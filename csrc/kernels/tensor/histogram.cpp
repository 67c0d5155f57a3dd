// Counts in even bins. The counts are integers until the end, so their order does not matter.
#include <algorithm>

#include "kernels/tensor/entry_points.h"
#include "kernels/tensor/map.h"

namespace tensorad::TENSORAD_TARGET::tensor {
namespace {

using Count = unsigned long long;  // the type of CUDA's atomicAdd

template <class S>
struct Histogram {
  using T = Real<S>;

  Port x, lowest, highest, result;  // without a limit for each row, it is the constant
  int64_t rows, length, bins, parts;
  Count* counts;  // [rows, copies, bins]
  int64_t copies;

  struct Range {
    T low, high, bins;

    // The last bin has its upper edge too. It is -1 outside.
    [[nodiscard]] TENSORAD_INLINE Lanes<T> bin(const Lanes<T>& element) const {
      const Lanes<T> place = (element - low) * bins / (high - low);
      return select(element >= low && element <= high && place >= T(0),
                    select(place < bins, place, Lanes<T>(bins - 1)), Lanes<T>(T(-1)));
    }
  };

  [[nodiscard]] TENSORAD_INLINE Range range(int64_t row) const {
    const T low = read_or_constant<S>(lowest, row);
    const T high = read_or_constant<S>(highest, row);
    const T margin = low == high ? larger(T(1), abs(low) * kEpsilon<T>) : 0;
    return {low - margin, high + margin, static_cast<T>(bins)};
  }

  // Writes a bin. A range that is not finite gives NaN.
  TENSORAD_INLINE void operator()(int64_t row, int64_t bin, int /*count*/) const {
    Count total = 0;
    for (int64_t copy = 0; copy < copies; ++copy)
      total += counts[(((row * copies) + copy) * bins) + bin];
    const Range own = range(row);
    const bool is_sound = length == 0 || is_finite((own.high - own.low) * own.bins);
    write_result(result, (row * bins) + bin, is_sound ? static_cast<double>(total) : kNaN<double>);
  }
};

#ifdef __CUDACC__
inline constexpr int kSharedBins = 4096;

// `parts` blocks stride through a row. Each counts in shared memory, if the bins fit there.
template <class S>
__global__ void __launch_bounds__(kBlockThreads)
    histogram_kernel(const __grid_constant__ Histogram<S> job) {
  constexpr int kItems = 4;
  __shared__ unsigned own[kSharedBins];
  const int64_t row = blockIdx.x / job.parts;
  const int shared_bins = job.bins <= kSharedBins ? static_cast<int>(job.bins) : 0;
  Count* counts = job.counts + (row * job.bins);
  const auto range = job.range(row);
  for (int bin = threadIdx.x; bin < shared_bins; bin += kBlockThreads) own[bin] = 0;
  __syncthreads();
  const int64_t stride = job.parts * kBlockThreads * kChunk<S>;
  for (int64_t first = ((blockIdx.x % job.parts * kBlockThreads) + threadIdx.x) * kChunk<S>;
       first < job.length; first += kItems * stride) {
    Raw<S, S> raw[kItems];
    int sizes[kItems];
    unrolled<kItems>([&]<int kK> {
      sizes[kK] = static_cast<int>(
          larger<int64_t>(smaller<int64_t>(kChunk<S>, job.length - first - (kK * stride)), 0));
      raw[kK] = fetch<S, S>(job.x, (row * job.length) + first + (kK * stride), 1, sizes[kK]);
    });
    unrolled<kItems * kChunk<S>>([&]<int kI> {
      const int bin = static_cast<int>(
          range.bin(widened<Real<S>>(raw[kI / kChunk<S>].of[kI % kChunk<S>], job.x.dtype)));
      if (bin < 0 || kI % kChunk<S> >= sizes[kI / kChunk<S>]) return;
      if (shared_bins > 0) {
        atomicAdd(own + bin, 1U);
      } else {
        atomicAdd(counts + bin, Count{1});
      }
    });
  }
  __syncthreads();
  for (int bin = threadIdx.x; bin < shared_bins; bin += kBlockThreads) {
    if (own[bin] != 0) atomicAdd(counts + bin, Count{own[bin]});
  }
}

template <class S>
void count_elements(const Context& context, Histogram<S>& job) {
  job.parts =
      larger<int64_t>(smaller(divide_up(job.length, kTaskElements / 2), divide_up(4096, job.rows)),
                      1 + (job.length >> 31));
  job.counts = context.allocate<Count>(job.rows * job.bins);
  driver::check(cudaMemsetAsync(job.counts, 0, job.rows * job.bins * sizeof(Count),
                                static_cast<cudaStream_t>(context.stream)));
  launch_blocks(context, histogram_kernel<S>, job.rows * job.parts, kBlockThreads, job);
}
#else
// Each part of a row has its own copy of the counts.
template <class S>
TENSORAD_OUTLINE void count_part(const Histogram<S> job, int64_t task) {
  const int64_t row = task / job.parts;
  const int64_t span = divide_up(job.length, job.parts);
  const int64_t end = smaller(job.length, ((task % job.parts) + 1) * span);
  Count* counts = job.counts + (task * job.bins);
  std::fill_n(counts, job.bins, 0);
  const auto range = job.range(row);
  for (int64_t first = task % job.parts * span; first < end; first += kChunk<S>) {
    const auto size = static_cast<int>(smaller<int64_t>(kChunk<S>, end - first));
    const auto bins = convert<SameSizeInt<Real<S>>>(
        range.bin(fetch<S, S>(job.x, (row * job.length) + first, 1, size)));
    for (int i = 0; i < size; ++i) {
      if (lane(bins, i) >= 0) ++counts[lane(bins, i)];
    }
  }
}

template <class S>
void count_elements(const Context& context, Histogram<S>& job) {
  job.copies = job.parts = std::clamp<int64_t>(job.length / larger(kTaskElements, job.bins), 1, 64);
  job.counts = context.allocate<Count>(job.rows * job.copies * job.bins);
  context.run_tasks(job.rows * job.parts, [&](int64_t task) { count_part(job, task); });
}
#endif

}  // namespace

void count_in_bins(const TensorCall& call) {
  if (call.size('b') * call.size('k') == 0) return;
  with_storage(call.dtype, [&]<class S> {
    Histogram<S> job{call.inputs[0].port,
                     call.inputs[1].port,
                     call.inputs[2].port,
                     call.outputs[0].port,
                     call.size('b'),
                     call.size('l'),
                     call.size('k'),
                     1,
                     nullptr,
                     1};
    job.lowest.constant = call.attributes.parameter;
    job.highest.constant = call.attributes.limit;
    count_elements(call.context, job);
    for_each<1>(call.context, {job.rows, job.bins, job.copies}, job);
  });
}

}  // namespace tensorad::TENSORAD_TARGET::tensor
