// A batch of matrix products, result[m, n] = f(bias[n] + sum over k of a[m, k] b[n, k]), for an
// activation f. Each factor has any strides, and a's rows may be normalised as they are read.
// Halves are added in float32, and the result may be that too.
#pragma once

#include "kernels/tensor/modes.h"
#include "kernels/tensor/sums.h"

namespace tensorad::TENSORAD_TARGET::tensor {

// Its `lines` are the result's rows or columns, and each is the product's depth long.
struct Factor {
  Port port;
  int64_t lines;
  int64_t batch_stride, line_stride, depth_stride;

  Factor(const Array& array, int64_t lines)
      : port(array.port),
        lines(lines),
        batch_stride(array.strides[2]),
        line_stride(array.strides[1]),
        depth_stride(array.strides[0]) {}

  // Whether neighbours in memory lie along the depth. A stride of 0 has no neighbours.
  [[nodiscard]] TENSORAD_HOST_INLINE bool runs_deep() const {
    return static_cast<uint64_t>(depth_stride - 1) <= static_cast<uint64_t>(line_stride - 1);
  }
};

// A mean and a scale for each row, and a weight and a bias for each k. Zeros follow those two, to
// a multiple of kPadding.
template <class T>
struct RowNorm {
  static constexpr int kPadding = 64;

  T *means = nullptr, *scales = nullptr, *weights = nullptr, *biases = nullptr;

  template <class Other>
  [[nodiscard]] TENSORAD_HOST_INLINE RowNorm<Other> as() const {
    return {static_cast<Other*>(means), static_cast<Other*>(scales), static_cast<Other*>(weights),
            static_cast<Other*>(biases)};
  }
};

template <class V>
TENSORAD_INLINE V normalised(const V& x, const V& mean, const V& scale, const V& weight,
                             const V& bias) {
  return ((x - mean) * (scale * weight)) + bias;  // so a padded weight of 0 always gives 0
}

struct Product {
  Factor a, b;
  Array bias;
  Port result;
  int64_t batch, depth;
  int64_t activation;
  bool allows_tf32;
  RowNorm<void> norm;

  explicit Product(const TensorCall& call)
      : a(call.inputs[0], call.size('m')),
        b(call.inputs[1], call.size('o')),
        bias(call.inputs[2]),
        result(call.outputs[0].port),
        batch(call.size('b')),
        depth(call.size('k')),
        activation(call.attributes.mode),
        allows_tf32(call.allows_tf32.in_products) {}

  [[nodiscard]] bool normalises() const { return norm.means != nullptr; }

  [[nodiscard]] bool widens() const { return result.dtype != a.port.dtype; }

  // Where a tile starts in the result.
  struct Corner {
    int64_t sample, row, column;
  };

  [[nodiscard]] int64_t tiles(int height, int width) const {
    return batch * divide_up(a.lines, height) * divide_up(b.lines, width);
  }

  // Tiles go down a band of rows and then across, so those in work share their factors' lines.
  [[nodiscard]] TENSORAD_INLINE Corner corner(int64_t number, int height, int width) const {
    constexpr int64_t kBand = 16;
    const int64_t down = divide_up(a.lines, height);
    const int64_t across = divide_up(b.lines, width);
    int64_t band = take(number, down * across);
    int64_t column = take(band, kBand * across);
    const int64_t row = (band * kBand) + take(column, smaller(kBand, down - (band * kBand)));
    return {number, row * height, column * width};
  }

  [[nodiscard]] TENSORAD_INLINE int64_t place(const Corner& at) const {
    return (((at.sample * a.lines) + at.row) * b.lines) + at.column;
  }

  // Adds the bias to `count` sums of one row, which are a chunk at most.
  template <class S>
  TENSORAD_INLINE void add_bias(const Corner& at, int count, Lanes<Real<S>>* sums) const {
    if (bias.port.data == nullptr) return;
    const int64_t offset = (at.sample * bias.strides[2]) + (at.column * bias.strides[0]);
    const auto raw = fetch<S, S>(bias.port, offset, bias.strides[0], count);
    unrolled<kParts<S>>([&]<int kI> { sums[kI] += widen<S, S>(bias.port, raw, kI); });
  }

  template <class S>
  TENSORAD_INLINE void activate(Lanes<Real<S>>* chunk) const {
    const auto apply = [&]<class Formula> {
      unrolled<kParts<S>>([&]<int kI> { chunk[kI] = Formula::value(chunk + kI, chunk[kI]); });
    };
    if (activation == 0) return;
    if (activation == modes::kRelu) apply.template operator()<Relu>();
    if (activation == modes::kGelu) apply.template operator()<Gelu>();
    if (activation == modes::kTanhGelu) apply.template operator()<TanhGelu>();
  }
};

}  // namespace tensorad::TENSORAD_TARGET::tensor
