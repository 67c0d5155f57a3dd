// Correlation over images: along each of two axes, output i and tap k meet element
// i stride - padding + k dilation of x, with zeros beyond x. The gradient by x is the same sum from
// y's cotangent, whose elements then lie a stride apart.
#pragma once

#include "kernels/tensor/space.h"
#include "kernels/tensor/strip.h"

namespace tensorad::TENSORAD_TARGET::tensor {

// Outputs that lie a spread apart meet the same taps, so work is cut into runs of those.
struct ImageAxis {
  int64_t length, outputs, taps, stride, padding, dilation;
  int64_t spread = 1;  // between the places that x's elements have

  [[nodiscard]] ImageAxis transposed() const {
    return {outputs, length, taps, 1, -padding, -dilation, stride};
  }

  struct Run {
    int64_t first;
    int count;  // may be 0
  };

  [[nodiscard]] TENSORAD_HOST_INLINE int64_t phases() const { return smaller(spread, outputs); }
  [[nodiscard]] TENSORAD_HOST_INLINE int64_t runs(int size) const {
    return phases() * divide_up(outputs, spread * size);
  }

  [[nodiscard]] TENSORAD_INLINE Run run(int64_t number, int size) const {
    if (spread == 1)
      return {number * size, static_cast<int>(smaller<int64_t>(size, outputs - (number * size)))};
    const int64_t phase = take(number, phases());
    const int64_t first = phase + (number * size * spread);
    const int64_t left = divide_up(larger<int64_t>(outputs - first, 0), spread);
    return {first, static_cast<int>(smaller<int64_t>(size, left))};
  }

  // The element that a tap of an output meets, which may lie beyond x. Those of a run follow it a
  // stride apart. It is false if the tap falls between elements.
  [[nodiscard]] TENSORAD_INLINE bool meets(int64_t output, int64_t tap, int64_t& element) const {
    const int64_t place = (output * stride) - padding + (tap * dilation);
    element = spread == 1 ? place : place / spread;
    return element * spread == place;
  }

  [[nodiscard]] TENSORAD_INLINE bool has(int64_t element) const {
    return static_cast<uint64_t>(element) < static_cast<uint64_t>(length);
  }
};

// x is [batch, groups, channels, rows, columns], and y is [batch, groups, filters, rows, columns].
// The weights are [groups, filters, channels, taps down, taps across].
struct ImageCorrelation {
  Port x, y, weights, bias;
  int64_t batch, groups, channels, filters;
  ImageAxis down, across;
  bool allows_tf32;

  ImageCorrelation(const TensorCall& call, Port x, Port y, Port weights)
      : x(x),
        y(y),
        weights(weights),
        batch(call.size('b')),
        groups(call.size('g')),
        channels(call.size('c')),
        filters(call.size('o')),
        down{call.size('h'),          call.size('n'),          call.size('j'),
             call.attributes.down[0], call.attributes.down[1], call.attributes.down[2]},
        across{call.size('l'),         call.size('m'),          call.size('k'),
               call.attributes.stride, call.attributes.padding, call.attributes.dilation},
        allows_tf32(call.allows_tf32.in_convolutions) {}

  // From y to x.
  [[nodiscard]] ImageCorrelation transposed(const Port& by_x) const {
    ImageCorrelation other = *this;
    other.x = y;
    other.y = by_x;
    other.channels = filters;
    other.filters = channels;
    other.down = down.transposed();
    other.across = across.transposed();
    return other;
  }

  [[nodiscard]] TENSORAD_HOST_INLINE bool is_transposed() const { return down.dilation < 0; }

  // Among the weights.
  [[nodiscard]] TENSORAD_HOST_INLINE int64_t first_tap(int64_t group, int64_t filter,
                                                       int64_t channel) const {
    const int64_t pair =
        is_transposed() ? (channel * filters) + filter : (filter * channels) + channel;
    return ((group * filters * channels) + pair) * taps();
  }

  // Whether places along each axis, and the numbers of a plane's elements, fit 30 bits.
  [[nodiscard]] bool has_short_sides() const {
    constexpr int64_t kMost = 1 << 30;
    const auto is_short = [](const ImageAxis& axis) {
      return (axis.outputs * axis.stride) + std::abs(axis.padding) +
                     (axis.taps * std::abs(axis.dilation)) <
                 kMost &&
             axis.spread < kMost;
    };
    return is_short(down) && is_short(across) && larger(x_area(), y_area()) < kMost;
  }

  [[nodiscard]] TENSORAD_HOST_INLINE int64_t taps() const { return down.taps * across.taps; }
  [[nodiscard]] TENSORAD_HOST_INLINE int64_t x_area() const { return down.length * across.length; }
  [[nodiscard]] TENSORAD_HOST_INLINE int64_t y_area() const {
    return down.outputs * across.outputs;
  }
};

// Reads what a run of outputs along a row meets in any row of x: `count` elements, a stride apart
// from `first` on, with zeros beyond the row's ends.
template <class S>
class RowReader {
  using Own = Strip<S>;
  using T = Real<S>;

 public:
  TENSORAD_INLINE RowReader(const ImageAxis& axis, int64_t first, int count)
      : axis_(axis), first_(first), count_(count) {
    is_whole_ = axis.has(first) && axis.has(first + ((Own::kStep - 1) * axis.stride));
    if constexpr (Own::kStep > 1) {
      if (!is_whole_) is_inside_ = from_lanes<T>([&](int i) { return has(i); }) != T(0);
    }
  }

  // The row starts at `row` in x, which has `size` elements.
  TENSORAD_INLINE typename Own::V operator()(const Port& x, [[maybe_unused]] int64_t size,
                                             int64_t row) const {
    const int64_t start = row + first_;
    if (is_whole_) return Own::load(x, start, Own::kStep, axis_.stride);
    if constexpr (Own::kStep == 1) {
      return 0;
    } else if (start >= 0 && start + (Own::kStep * axis_.stride) <= size) {
      return keep(is_inside_, Own::load(x, start, Own::kStep, axis_.stride));
    } else {
      return by_lane(x, start);
    }
  }

 private:
  [[nodiscard]] TENSORAD_INLINE bool has(int i) const {
    return i < count_ && axis_.has(first_ + (i * axis_.stride));
  }

  [[nodiscard]] TENSORAD_OUTLINE typename Own::V by_lane(const Port& x, int64_t start) const {
    return from_lanes<T>(
        [&](int i) { return has(i) ? read<S>(x, start + (i * axis_.stride)) : 0; });
  }

  const ImageAxis& axis_;
  int64_t first_;
  int count_;
  bool is_whole_;
  Conditions<T> is_inside_{};
};

}  // namespace tensorad::TENSORAD_TARGET::tensor
