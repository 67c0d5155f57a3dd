// Correlation along a line: y[m] = sum over c and k of w[c, k] x[c, m stride - padding + k
// dilation], with zeros beyond x. A team stages a tile of one line of x, halo included, and sweeps
// the taps over it. The gradient by x is the same sum, with y's cotangent spread out and the taps
// reversed.
#pragma once

#include "kernels/tensor/sums.h"

namespace tensorad::TENSORAD_TARGET::tensor {

inline constexpr int kTileOutputs = 256;
inline constexpr int kTileTaps = 16;
inline constexpr int kStaged = 768;  // elements of x

// x is [batch, groups, channels, length], and y is [batch, groups, filters, outputs].
struct Correlation {
  Port x, y, weights, bias;  // absent weights are their constant
  int64_t batch, groups, channels, filters, length, outputs, taps;
  int64_t stride, padding, dilation;
  int64_t spread = 1;  // between the places that x's elements have on the line
  bool is_transposed = false;
  int tile_outputs = 0, tile_taps = 0;
  int64_t tiles = 0;

  Correlation(const TensorCall& call, Port x, Port y, Port weights)
      : x(x),
        y(y),
        weights(weights),
        batch(call.size('b')),
        groups(call.size('g')),
        channels(call.size('c')),
        filters(call.size('o')),
        length(call.size('l')),
        outputs(call.size('m')),
        taps(call.size('k')),
        stride(call.attributes.stride),
        padding(call.attributes.padding),
        dilation(call.attributes.dilation) {
    this->weights.constant = call.attributes.parameter;
    fit_tiles();
  }

  void transpose() {
    std::swap(x, y);
    std::swap(channels, filters);
    std::swap(length, outputs);
    spread = std::exchange(stride, 1);
    padding = ((taps - 1) * dilation) - padding;
    is_transposed = true;
    fit_tiles();
  }

  // `pair` counts the groups of the whole batch.
  [[nodiscard]] TENSORAD_INLINE int64_t x_line(int64_t pair, int64_t channel) const {
    return ((pair * channels) + channel) * length;
  }
  [[nodiscard]] TENSORAD_INLINE int64_t y_line(int64_t pair, int64_t filter) const {
    return ((pair * filters) + filter) * outputs;
  }

  [[nodiscard]] TENSORAD_INLINE int64_t weight_place(int64_t group, int64_t filter, int64_t channel,
                                                     int64_t tap) const {
    if (!is_transposed) return (((((group * filters) + filter) * channels) + channel) * taps) + tap;
    return (((((group * channels) + channel) * filters) + filter) * taps) + taps - 1 - tap;
  }

  template <class S>
  [[nodiscard]] TENSORAD_INLINE Real<S> weight(int64_t group, int64_t filter, int64_t channel,
                                               int64_t tap) const {
    return read_or_constant<S>(weights, weight_place(group, filter, channel, tap));
  }

  template <class S>
  [[nodiscard]] TENSORAD_INLINE Real<S> bias_of(int64_t group, int64_t filter) const {
    return read_or_constant<S>(bias, (group * filters) + filter);
  }

  // What a team stages: `span` places of the line, from `start`, for `outputs` and `taps`.
  struct Tile {
    int64_t start;
    int outputs, taps, span;
  };

  [[nodiscard]] TENSORAD_INLINE Tile tile(int64_t first_output, int64_t first_tap) const {
    const auto own_outputs = smaller<int64_t>(tile_outputs, outputs - first_output);
    const auto own_taps = smaller<int64_t>(tile_taps, taps - first_tap);
    return {(first_output * stride) - padding + (first_tap * dilation),
            static_cast<int>(own_outputs), static_cast<int>(own_taps),
            static_cast<int>(((own_outputs - 1) * stride) + ((own_taps - 1) * dilation) + 1)};
  }

  // The first element of x at or after a place on the line, or `length` if there is none.
  [[nodiscard]] TENSORAD_INLINE int64_t element_from(int64_t place) const {
    return smaller(length, divide_up(larger<int64_t>(place, 0), spread));
  }

  // Constant weights skip the taps that meet only the zeros before the line, or after it.
  [[nodiscard]] TENSORAD_INLINE bool skips(const Tile& own) const {
    return weights.data == nullptr && (own.start + own.span <= 0 || own.start >= length * spread);
  }

  [[nodiscard]] bool is_dense() const { return stride == 1 && dilation == 1; }

  // Whether each line of y is one sweep over one line of x.
  [[nodiscard]] bool is_depthwise() const {
    return is_dense() && spread == 1 && channels * filters == 1 && taps <= kTileTaps;
  }

 private:
  void fit_tiles() {
    tile_outputs =
        static_cast<int>(smaller<int64_t>(kTileOutputs, 1 + ((kStaged - kTileOutputs) / stride)));
    if (tile_outputs > kWarpSize) tile_outputs -= tile_outputs % kWarpSize;
    tile_taps = static_cast<int>(smaller<int64_t>(
        kTileTaps, 1 + ((kStaged - 1 - ((tile_outputs - 1) * stride)) / dilation)));
    tiles = divide_up(outputs, tile_outputs);
  }
};

// The gradient by the weights. A task takes some taps of a filter's channel, and one split of the
// batch's tiles. Its sums go to `partials`, [splits, weights].
struct WeightSums {
  int64_t weights, pieces, tiles, splits;
  double* partials;
  Port fused;  // if given, the job is transposed, and the same sweep writes its result here

  WeightSums(const Context& context, const Correlation& job, int64_t enough_tasks)
      : weights(job.groups * job.filters * job.channels * job.taps),
        pieces(divide_up(job.taps, job.tile_taps)),
        tiles(job.batch * job.tiles) {
    constexpr int64_t kFewestTiles = 8;
    splits = smaller(divide_up(tiles, kFewestTiles),
                     divide_up(enough_tasks, larger<int64_t>(weights / job.taps, 1)));
    partials = context.allocate<double>(splits * weights);
  }

  [[nodiscard]] TENSORAD_HOST_INLINE int64_t tasks(const Correlation& job) const {
    return splits * job.groups * job.filters * job.channels * pieces;
  }

  struct Task {
    int64_t split, group, filter, channel, first_tap;
  };

  [[nodiscard]] TENSORAD_INLINE Task task(const Correlation& job, int64_t number) const {
    Task own{};
    own.first_tap = take(number, pieces) * job.tile_taps;
    own.channel = take(number, job.channels);
    own.filter = take(number, job.filters);
    own.group = take(number, job.groups);
    own.split = number;
    return own;
  }

  [[nodiscard]] TENSORAD_INLINE double& sum_of(const Correlation& job, const Task& own,
                                               int tap) const {
    return partials[(own.split * weights) +
                    job.weight_place(own.group, own.filter, own.channel, own.first_tap + tap)];
  }
};

}  // namespace tensorad::TENSORAD_TARGET::tensor
