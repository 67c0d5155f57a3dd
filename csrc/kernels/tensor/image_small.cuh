// Correlation over images on the GPU, for square filters of 3, 5 or 7 taps with no stride and no
// dilation. A thread owns a chunk of a few rows of outputs, and reads each element that they meet
// once.
#pragma once

#include "kernels/tensor/image.h"
#include "kernels/tensor/map.h"

namespace tensorad::cuda::tensor {

template <class S, int kTaps>
class Patch {
 public:
  using T = Real<S>;
  static constexpr int kColumns = kChunk<S>;
  static constexpr int kRows = sizeof(S) == 2 ? 4 : 8;
  static constexpr int kMet = kColumns + kTaps - 1;  // in a row of x
  static constexpr int kMinBlocks = kTaps == 3 ? 5 : 11 / kTaps + 1;

  static int64_t count(const ImageCorrelation& job) {
    return divide_up(job.down.outputs, kRows) * divide_up(job.across.outputs, kColumns);
  }

  TENSORAD_INLINE Patch(const ImageCorrelation& job, unsigned item) : job_(job) {
    const unsigned across = divide_up(job.across.outputs, kColumns);
    top_ = item / across * kRows;
    left_ = item % across * kColumns;
    rows = static_cast<int>(job.down.outputs) - top_;
    columns = smaller(static_cast<int>(job.across.outputs) - left_, kColumns);
  }

  [[nodiscard]] TENSORAD_INLINE int64_t in_y(int64_t plane, int row) const {
    return (plane * job_.y_area()) + ((top_ + row) * job_.across.outputs) + left_;
  }

  // Calls visit.operator()<row, tap down>(x) with the elements that they meet in a plane of x.
  template <class Visit>
  TENSORAD_INLINE void each_met(int64_t plane, Visit visit) const {
    const int top = top_ - before(job_.down);
    const int left = left_ - before(job_.across);
    const unsigned height = job_.down.length;
    const unsigned width = job_.across.length;
    const S* line = static_cast<const S*>(job_.x.data) + (plane * job_.x_area()) +
                    (top * job_.across.length) + left;
    unrolled<kRows + kTaps - 1>([&]<int kLine> {
      const unsigned length = top + kLine + 0U < height ? width : 0;
      asm volatile("" : "+l"(line));  // or each element gets an address of its own
      T x[kMet];
      unrolled<kMet>([&]<int kI> {
        x[kI] = widened<T>(left + kI + 0U < length ? __ldg(line + kI) : S(), job_.x.dtype);
      });
      line += width;
      unrolled<kTaps>([&]<int kDown> {
        if constexpr (kDown <= kLine && kLine - kDown < kRows)
          visit.template operator()<kLine - kDown, kDown>(x);
      });
    });
  }

  int rows, columns;  // that exist; there may be more rows

 private:
  // A transposed filter is taken from its last tap.
  TENSORAD_INLINE static int before(const ImageAxis& axis) {
    return static_cast<int>(axis.dilation > 0 ? axis.padding : axis.padding + kTaps - 1);
  }

  const ImageCorrelation& job_;
  int top_, left_;
};

// A row of the launch is a plane of y.
template <class S, int kTaps>
struct SmallCorrelation {
  using Own = Patch<S, kTaps>;
  using T = Real<S>;
  static constexpr int kMinBlocks = Own::kMinBlocks;

  ImageCorrelation job;

  TENSORAD_INLINE void operator()(int64_t plane, int64_t item, int /*count*/) const {
    constexpr int kArea = kTaps * kTaps;
    const Own patch(job, item);
    const bool is_transposed = job.is_transposed();
    int64_t pair = plane;
    const int64_t filter = take(pair, job.filters);
    const int64_t group = pair % job.groups;
    T sums[Own::kRows][Own::kColumns] = {};
    for (int64_t channel = 0; channel < job.channels; ++channel) {
      const int64_t first = job.first_tap(group, filter, channel);
      T weights[kArea];
      unrolled<kArea>([&]<int kI> {
        weights[kI] = read<S>(job.weights, first + (is_transposed ? kArea - 1 - kI : kI));
      });
      patch.each_met((pair * job.channels) + channel, [&]<int kRow, int kDown>(const T* x) {
        unrolled<kTaps * Own::kColumns>([&]<int kN> {
          constexpr int kAcross = kN / Own::kColumns;
          constexpr int kColumn = kN % Own::kColumns;
          sums[kRow][kColumn] += weights[(kDown * kTaps) + kAcross] * x[kColumn + kAcross];
        });
      });
    }
    const T bias = read_or_constant<S>(job.bias, (group * job.filters) + filter);
    unrolled<Own::kRows>([&]<int kRow> {
      for (T& sum : sums[kRow]) sum += bias;
      if (kRow < patch.rows)
        store<S, S>(job.y, patch.in_y(plane, kRow), 1, patch.columns, sums[kRow]);
    });
  }
};

// The gradient by the weights. A row of the launch is a filter's channel, and its items are the
// patches of the whole batch.
template <class S, int kTaps>
struct SmallWeightSums {
  using Own = Patch<S, kTaps>;
  using T = Real<S>;
  static constexpr int kSums = kTaps * kTaps;

  ImageCorrelation job;
  int64_t patches;

  TENSORAD_INLINE void operator()(int64_t row, int64_t item, int /*count*/, double* totals) const {
    const Own patch(job, take(item, patches));
    const int64_t channel = take(row, job.channels);
    const int64_t plane = (item * job.groups * job.filters) + row;
    Raw<S, S> cotangents[Own::kRows];
    unrolled<Own::kRows>([&]<int kRow> {
      cotangents[kRow] =
          fetch<S, S>(job.y, patch.in_y(plane, kRow), 1, kRow < patch.rows ? patch.columns : 0);
    });
    T sums[kSums] = {};
    patch.each_met((((item * job.groups) + (row / job.filters)) * job.channels) + channel,
                   [&]<int kRow, int kDown>(const T* x) {
                     unrolled<Own::kColumns>([&]<int kColumn> {
                       const T g = widened<T>(cotangents[kRow].of[kColumn], job.y.dtype);
                       if (kRow >= patch.rows || kColumn >= patch.columns) return;  // x may be NaN
                       unrolled<kTaps>([&]<int kAcross> {
                         sums[(kDown * kTaps) + kAcross] += g * x[kColumn + kAcross];
                       });
                     });
                   });
    unrolled<kSums>([&]<int kI> { totals[kI] += sums[kI]; });
  }

  TENSORAD_INLINE void finish(int64_t row, const double* totals) const {
    unrolled<kSums>(
        [&]<int kI> { write<S>(job.weights, (row * kSums) + kI, static_cast<T>(totals[kI])); });
  }
};

// Calls run.operator()<taps>(), if the filter is one of these.
template <class Run>
bool with_small_filter(const ImageCorrelation& job, Run run) {
  const auto is_plain = [](const ImageAxis& axis) {
    return axis.stride * axis.spread * std::abs(axis.dilation) == 1;
  };
  const int64_t taps = job.down.taps;
  if (!job.has_short_sides() || !is_plain(job.down) || !is_plain(job.across) ||
      taps != job.across.taps)
    return false;
  if (taps == 3) run.template operator()<3>();
  if (taps == 5) run.template operator()<5>();
  if (taps == 7) run.template operator()<7>();
  return taps == 3 || taps == 5 || taps == 7;
}

template <class S>
bool correlate_small(const Context& context, const ImageCorrelation& job) {
  return with_small_filter(job, [&]<int kTaps> {
    for_each<1>(context, {job.batch * job.groups * job.filters, Patch<S, kTaps>::count(job), 1},
                SmallCorrelation<S, kTaps>{job});
  });
}

template <class S>
bool sum_small_weights(const Context& context, const ImageCorrelation& job) {
  return with_small_filter(job, [&]<int kTaps> {
    const SmallWeightSums<S, kTaps> kernel{job, Patch<S, kTaps>::count(job)};
    sum_fixed<1>(context, {job.groups * job.filters * job.channels, job.batch * kernel.patches, 1},
                 kernel);
  });
}

}  // namespace tensorad::cuda::tensor
