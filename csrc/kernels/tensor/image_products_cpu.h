// Correlation over images of many channels on the CPU, as matrix products. A few samples at a time,
// x is unfolded into [groups, channels x taps, samples x outputs], and y is [groups, filters, the
// same]. The products of halves stay float32 until all their terms have been added.
#pragma once

#include "kernels/tensor/image_direct.h"
#include "kernels/tensor/product_steps.h"

namespace tensorad::TENSORAD_TARGET::tensor {

// A row of the launch is a sample's part of a row of the unfolded matrix.
template <class S>
struct Unfold {
  ImageCorrelation job;  // whose y is that matrix
  int64_t pitch;

  TENSORAD_INLINE void operator()(int64_t row, int64_t item, int /*count*/) const {
    const Band<S> band(job, item);
    const int64_t planes = job.groups * job.channels;
    const int64_t sample = take(row, job.batch);
    const int64_t start = (row * pitch) + (sample * job.y_area());
    const int64_t across = take(row, job.across.taps);
    const int64_t down = take(row, job.down.taps);
    typename Strip<S>::V met[kBandRows] = {};
    band.each_met(job, job.batch * planes * job.x_area(), ((sample * planes) + row) * job.x_area(),
                  down, across, [&]<int kI>(const auto& x) { met[kI] = x; });
    band.each_row(job, [&]<int kI>(int64_t offset) {
      Strip<S>::save(job.y, start + offset, band.columns.count, met[kI]);
    });
  }
};

// Its transpose. A row of the launch is a plane of the gradient by x.
template <class S>
struct Fold {
  ImageCorrelation job;  // transposed, and whose x is the matrix
  int64_t pitch;

  TENSORAD_INLINE void operator()(int64_t plane, int64_t item, int /*count*/) const {
    const Band<Real<S>> band(job, item);
    const int64_t planes = job.groups * job.filters;
    int64_t sample = plane;
    int64_t source = take(sample, planes) * job.taps() * pitch;
    source += sample * job.x_area();
    typename Strip<S>::V sums[kBandRows] = {};
    for (int64_t down = 0; down < job.down.taps; ++down) {
      for (int64_t across = 0; across < job.across.taps; ++across, source += pitch) {
        band.each_met(job, planes * job.taps() * pitch, source, down, across,
                      [&]<int kI>(const auto& x) { sums[kI] += x; });
      }
    }
    band.each_row(job, [&]<int kI>(int64_t offset) {
      Strip<S>::save(job.y, (plane * job.y_area()) + offset, band.columns.count, sums[kI],
                     job.across.spread);
    });
  }
};

// Between y and its matrix. A row of the launch is a plane of y.
template <class S, bool kToMatrix>
struct Regroup {
  Port y, matrix, bias;
  int64_t planes, area, pitch;  // planes in a sample

  TENSORAD_INLINE void operator()(int64_t plane, int64_t first, int count) const {
    const int64_t in_y = (plane * area) + first;
    const int64_t filter = take(plane, planes);
    const int64_t in_matrix = (filter * pitch) + (plane * area) + first;
    if constexpr (kToMatrix) {
      Strip<S>::save(matrix, in_matrix, count, Strip<S>::load(y, in_y, count));
    } else {
      Strip<S>::save(
          y, in_y, count,
          Strip<Real<S>>::load(matrix, in_matrix, count) + read_or_constant<S>(bias, filter));
    }
  }
};

// Adds one round's gradient by the weights to the total, which the last round writes.
template <class S>
struct AddRound {
  Port round, result;
  double* total;
  bool is_first, is_last;

  TENSORAD_INLINE void operator()(int64_t /*row*/, int64_t i, int /*count*/) const {
    const double sum = (is_first ? 0 : total[i]) + read<Real<S>>(round, i);
    if (is_last) {
      write<S>(result, i, static_cast<Real<S>>(sum));
    } else {
      total[i] = sum;
    }
  }
};

template <class S>
class ImageProducts {
 public:
  // The batch must not be empty.
  ImageProducts(const Context& context, const ImageCorrelation& job)
      : context_(context), job_(job), steps_(context), depth_(job.channels * job.taps()) {
    constexpr int64_t kRoundBytes = 16 << 20;
    const int64_t of_sample = job.groups * (depth_ + job.filters) * job.y_area() * sizeof(Real<S>);
    samples_ = smaller(divide_up(kRoundBytes, larger<int64_t>(of_sample, 1)), job.batch);
    unfolded_ = new_matrix(depth_ * samples_ * job.y_area());
    grouped_ = new_matrix(job.filters * samples_ * job.y_area());
  }

  void value() {
    each_round([&](const ImageCorrelation& part, int64_t /*first*/, int64_t pitch) {
      unfold(part, pitch);
      steps_.multiply(rows(job_.weights, job_.filters, depth_), columns(unfolded_, depth_, pitch),
                      job_.groups, depth_, as_result(grouped_));
      regroup<false>(part, pitch);
    });
  }

  // The job's y is the cotangent.
  void gradients(const Port& by_x, const Port& by_weights) {
    const int64_t of_group = by_weights.data != nullptr ? job_.filters * depth_ : 0;
    const Port round = as_result(new_matrix(of_group));
    auto* total = context_.allocate<double>(samples_ < job_.batch ? job_.groups * of_group : 0);
    each_round([&](const ImageCorrelation& part, int64_t first, int64_t pitch) {
      regroup<true>(part, pitch);
      if (by_weights.data != nullptr) {
        unfold(part, pitch);
        steps_.multiply(rows(grouped_, job_.filters, pitch), rows(unfolded_, depth_, pitch),
                        job_.groups, pitch, round);
        for_each<1>(
            context_, {1, job_.groups * of_group, 1},
            AddRound<S>{round, by_weights, total, first == 0, first + part.batch == job_.batch});
      }
      if (by_x.data == nullptr) return;
      Fold<S> fold{part.transposed(moved<S>(by_x, first * x_size())), pitch};
      fold.job.x = as_result(unfolded_);
      steps_.multiply(columns(job_.weights, job_.filters, depth_),
                      columns(grouped_, job_.filters, pitch), job_.groups, job_.filters,
                      fold.job.x);
      for_each<1>(
          context_,
          {part.batch * job_.groups * job_.channels, Band<S>::count(fold.job), 4 * job_.taps()},
          fold);
    });
  }

 private:
  // Of a matrix for each group.
  static ProductSteps::Lines rows(const Port& port, int64_t height, int64_t width) {
    return {port, height, height * width, width, 1};
  }
  static ProductSteps::Lines columns(const Port& port, int64_t height, int64_t width) {
    return {port, width, height * width, 1, width};
  }

  // It has room to be a product's result too.
  [[nodiscard]] Port new_matrix(int64_t size) const {
    return {context_.allocate<Real<S>>(job_.groups * size), 0, job_.y.dtype};
  }
  static Port as_result(const Port& matrix) {
    return {matrix.data, 0, dtype_of(Role::kStatistic, matrix.dtype)};
  }
  [[nodiscard]] int64_t x_size() const { return job_.groups * job_.channels * job_.x_area(); }

  // Calls run(those samples' job, the first of them, the matrices' width).
  template <class Run>
  void each_round(Run run) const {
    for (int64_t first = 0; first < job_.batch; first += samples_) {
      ImageCorrelation part = job_;
      part.batch = smaller(samples_, job_.batch - first);
      part.x = moved<S>(job_.x, first * x_size());
      part.y = moved<S>(job_.y, first * job_.groups * job_.filters * job_.y_area());
      run(part, first, part.batch * job_.y_area());
    }
  }

  void unfold(ImageCorrelation part, int64_t pitch) const {
    part.y = unfolded_;
    for_each<1>(context_, {part.groups * depth_ * part.batch, Band<S>::count(part), 8},
                Unfold<S>{part, pitch});
  }

  template <bool kToMatrix>
  void regroup(const ImageCorrelation& part, int64_t pitch) const {
    const int64_t planes = part.groups * part.filters;
    for_each<Strip<S>::kStep>(
        context_, {part.batch * planes, part.y_area(), 1},
        Regroup<S, kToMatrix>{part.y, grouped_, part.bias, planes, part.y_area(), pitch});
  }

  const Context& context_;
  const ImageCorrelation& job_;
  ProductSteps steps_;
  int64_t depth_, samples_;
  Port unfolded_, grouped_;
};

}  // namespace tensorad::TENSORAD_TARGET::tensor
