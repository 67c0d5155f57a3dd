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

    // The last bin has its upper edge too. It is -1 outside. share(x) is x / (high - low).
    template <class Share>
    [[nodiscard]] TENSORAD_INLINE Lanes<T> bin(const Lanes<T>& element, Share share) const {
      const Lanes<T> place = share((element - low) * bins);
      return select(element >= low && element <= high && place >= T(0),
                    select(place < bins, place, Lanes<T>(bins - 1)), Lanes<T>(T(-1)));
    }

    [[nodiscard]] TENSORAD_INLINE auto by_division() const {
      return [width = high - low](const Lanes<T>& x) { return x / width; };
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
inline constexpr int kSharedCounts = 8192;

// `parts` blocks stride through a row, and this calls count(bin) for each of the thread's elements.
template <class S, class Share, class Add>
TENSORAD_INLINE void count_own(const Histogram<S>& job, int64_t row, Share share, Add count) {
  constexpr int kItems = 4;
  const auto range = job.range(row);
  const int64_t stride = job.parts * kBlockThreads * kChunk<S>;
  const auto count_chunk = [&](const Raw<S, S>& raw, int size) {
    unrolled<kChunk<S>>([&]<int kI> {
      const int bin = static_cast<int>(range.bin(widened<Real<S>>(raw.of[kI], job.x.dtype), share));
      if (bin >= 0 && kI < size) count(bin);
    });
  };
  const int64_t end = (row + 1) * job.length;
  int64_t first =
      (row * job.length) + (((blockIdx.x % job.parts * kBlockThreads) + threadIdx.x) * kChunk<S>);
  if (is_whole<Raw<S, S>>(static_cast<const S*>(job.x.data) + first, 1, kChunk<S>)) {
    for (; first + ((kItems - 1) * stride) + kChunk<S> <= end; first += kItems * stride) {
      Raw<S, S> raw[kItems];
      unrolled<kItems>(
          [&]<int kK> { raw[kK] = fetch<S, S>(job.x, first + (kK * stride), 1, Whole<S>()); });
      unrolled<kItems>([&]<int kK> { count_chunk(raw[kK], kChunk<S>); });
    }
  }
  for (; first < end; first += stride) {
    const int size = static_cast<int>(smaller<int64_t>(kChunk<S>, end - first));
    count_chunk(fetch<S, S>(job.x, first, 1, size), size);
  }
}

// A block counts in shared memory, if the bins fit there. With 32 `copies` of each, a lane has a
// bank to itself.
template <class S>
__global__ void __launch_bounds__(kBlockThreads)
    histogram_kernel(const __grid_constant__ Histogram<S> job, int copies) {
  using T = Real<S>;
  __shared__ unsigned own[kSharedCounts];
  const int64_t row = blockIdx.x / job.parts;
  Count* counts = job.counts + (row * job.bins);
  const auto range = job.range(row);
  if (copies == 0) {
    count_own(job, row, range.by_division(), [&](int bin) { atomicAdd(counts + bin, Count{1}); });
    return;
  }
  const int bins = static_cast<int>(job.bins);
  for (int i = threadIdx.x; i < bins * copies; i += kBlockThreads) own[i] = 0;
  __syncthreads();
  const auto count = [&, copy = own + (threadIdx.x & (copies - 1))](int bin) {
    atomicAdd(copy + (bin * copies), 1U);
  };
  if (const T width = range.high - range.low; width > T(0x1p-60) && width < T(0x1p60)) {
    // One correction makes this the rounded quotient (Brisebarre, Muller and Raina, 2004).
    const T inverse = 1 / width;
    const auto share = [&](T x) {
      const T rough = x * inverse;
      return fma(fma(-rough, width, x), inverse, rough);
    };
    count_own(job, row, share, count);
  } else {
    count_own(job, row, range.by_division(), count);
  }
  __syncthreads();
  for (int bin = threadIdx.x; bin < bins; bin += kBlockThreads) {
    unsigned total = 0;
    for (int i = 0; i < copies; ++i) total += own[(bin * copies) + ((bin + i) & (copies - 1))];
    if (total != 0) atomicAdd(counts + bin, Count{total});
  }
}

template <class S>
void count_elements(const Context& context, Histogram<S>& job) {
  constexpr int64_t kEnoughBlocks = 792;  // as many as an H100 holds
  job.parts = larger<int64_t>(
      smaller(divide_up(job.length, kTaskElements / 2), divide_up(kEnoughBlocks, job.rows)),
      1 + (job.length >> 31));
  job.counts = context.allocate<Count>(job.rows * job.bins);
  driver::check(cudaMemsetAsync(job.counts, 0, job.rows * job.bins * sizeof(Count),
                                static_cast<cudaStream_t>(context.stream)));
  const int64_t room = smaller<int64_t>(kSharedCounts, larger(job.length, job.bins)) / job.bins;
  const auto copies = static_cast<int>(std::bit_floor<uint64_t>(smaller<int64_t>(room, kWarpSize)));
  launch_blocks(context, histogram_kernel<S>, job.rows * job.parts, kBlockThreads, job, copies);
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
        range.bin(fetch<S, S>(job.x, (row * job.length) + first, 1, size), range.by_division()));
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
