// Correlation over images, tap by tap. A lane owns a column of a band of rows, and keeps their sums
// in registers. Neighbouring taps find their elements in the cache.
#pragma once

#include "core/launch.h"
#include "kernels/tensor/image.h"

namespace tensorad::TENSORAD_TARGET::tensor {

inline constexpr int kBandRows = 8;

// The outputs of an item, which are a run along each axis.
template <class S>
struct Band {
  ImageAxis::Run rows, columns;

  static int64_t count(const ImageCorrelation& job) {
    return job.down.runs(kBandRows) * job.across.runs(Strip<S>::kStep);
  }

  TENSORAD_INLINE Band(const ImageCorrelation& job, int64_t item) {
    columns = job.across.run(take(item, job.across.runs(Strip<S>::kStep)), Strip<S>::kStep);
    rows = job.down.run(item, kBandRows);
  }

  // Calls visit.operator()<i>(offset) for each row, with its offset in a plane of y.
  template <class Visit>
  TENSORAD_INLINE void each_row(const ImageCorrelation& job, Visit visit) const {
    unrolled<kBandRows>([&]<int kI> {
      const int64_t row = rows.first + (kI * job.down.spread);
      if (kI < rows.count && columns.count > 0)
        visit.template operator()<kI>((row * job.across.outputs) + columns.first);
    });
  }

  // Calls visit.operator()<i>(x) for each row, with what a tap meets in the plane of x that starts
  // at `plane`. It leaves out taps that fall between elements.
  template <class Visit>
  TENSORAD_INLINE void each_met(const ImageCorrelation& job, int64_t size, int64_t plane,
                                int64_t tap_down, int64_t tap_across, Visit visit) const {
    int64_t row = 0;
    int64_t column = 0;
    if (!job.down.meets(rows.first, tap_down, row) ||
        !job.across.meets(columns.first, tap_across, column))
      return;
    const RowReader<S> reader(job.across, column, columns.count);
    unrolled<kBandRows>([&]<int kI> {
      const int64_t own = row + (kI * job.down.stride);
      visit.template operator()<kI>(job.down.has(own)
                                        ? reader(job.x, size, plane + (own * job.across.length))
                                        : typename Strip<S>::V());
    });
  }
};

// A row of the launch is a plane of y.
template <class S>
struct DirectCorrelation {
  using V = typename Strip<S>::V;

  ImageCorrelation job;

  TENSORAD_INLINE void operator()(int64_t plane, int64_t item, int /*count*/) const {
    const Band<S> band(job, item);
    const int64_t size = job.batch * job.groups * job.channels * job.x_area();
    int64_t pair = plane;
    const int64_t filter = take(pair, job.filters);
    const int64_t group = pair % job.groups;
    V sums[kBandRows] = {};
    for (int64_t channel = 0; channel < job.channels; ++channel) {
      const int64_t source = ((pair * job.channels) + channel) * job.x_area();
      int64_t place = job.first_tap(group, filter, channel);
      for (int64_t down = 0; down < job.down.taps; ++down) {
        V line[kBandRows] = {};  // so that rounding grows with a filter's sides, not its area
        for (int64_t across = 0; across < job.across.taps; ++across) {
          const V weight = read<S>(job.weights, place++);
          band.each_met(job, size, source, down, across,
                        [&]<int kI>(const V& x) { line[kI] += weight * x; });
        }
        unrolled<kBandRows>([&]<int kI> { sums[kI] += line[kI]; });
      }
    }
    const V bias = read_or_constant<S>(job.bias, (group * job.filters) + filter);
    band.each_row(job, [&]<int kI>(int64_t offset) {
      Strip<S>::save(job.y, (plane * job.y_area()) + offset, band.columns.count, sums[kI] + bias,
                     job.across.spread);
    });
  }
};

// The gradient by the weights. A row of the launch is some taps of a filter's channel, and its
// items are the bands of the whole batch.
template <class S>
struct DirectWeightSums {
  using Scalar = Real<S>;
  using V = typename Strip<S>::V;
  static constexpr int kSums = 9;

  ImageCorrelation job;
  int64_t pieces, bands;

  TENSORAD_INLINE void operator()(int64_t row, int64_t item, int /*count*/,
                                  Wide<Scalar>* sums) const {
    const Band<S> band(job, take(item, bands));
    const int64_t size = job.batch * job.groups * job.channels * job.x_area();
    int64_t down = take(row, pieces) * kSums;
    int64_t across = take(down, job.across.taps);
    const int64_t channel = take(row, job.channels);
    const int64_t plane = (item * job.groups * job.filters) + row;
    const int64_t source = ((plane / job.filters * job.channels) + channel) * job.x_area();
    const auto is_live = first_lanes<Scalar>(band.columns.count);
    V cotangents[kBandRows] = {};
    band.each_row(job, [&]<int kI>(int64_t offset) {
      cotangents[kI] = Strip<S>::load(job.y, (plane * job.y_area()) + offset, band.columns.count);
    });
    TENSORAD_UNROLL_BY(kSums)
    for (int tap = 0; tap < kSums; ++tap) {
      if (down == job.down.taps) break;
      V sum{};
      band.each_met(job, size, source, down, across, [&]<int kI>(const V& x) {
        if (kI < band.rows.count) sum += cotangents[kI] * x;
      });
      sums[tap] += convert<double>(keep(is_live, sum));
      across = across + 1 < job.across.taps ? across + 1 : 0;
      down += across == 0 ? 1 : 0;
    }
  }

  TENSORAD_INLINE void finish(int64_t row, const double* totals) const {
    const int64_t first = take(row, pieces) * kSums;
    for (int tap = 0; tap < kSums && first + tap < job.taps(); ++tap)
      write<S>(job.weights, (row * job.taps()) + first + tap, static_cast<Scalar>(totals[tap]));
  }
};

template <class S>
void correlate_directly(const Context& context, const ImageCorrelation& job) {
  for_each<1>(
      context,
      {job.batch * job.groups * job.filters, Band<S>::count(job), 4 * job.channels * job.taps()},
      DirectCorrelation<S>{job});
}

// Into the job's weights.
template <class S>
void sum_weights_directly(const Context& context, const ImageCorrelation& job) {
  using Kernel = DirectWeightSums<S>;
  const Kernel kernel{job, divide_up(job.taps(), Kernel::kSums), Band<S>::count(job)};
  const int64_t rows = job.groups * job.filters * job.channels * kernel.pieces;
  sum_fixed<1>(context, {rows, job.batch * kernel.bands, 4 * Kernel::kSums}, kernel);
}

}  // namespace tensorad::TENSORAD_TARGET::tensor
