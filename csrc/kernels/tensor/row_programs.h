// Ops that make several passes over each row, and read it from memory once. Like the formulas, they
// run on registers in kernels and on whole tensors in the rules.
//
// A series is a function from a place in the row to a V. A Row has
//   input<i>(), column<i>()       the series of a whole input, and of one that all rows share
//   own<i>()                      an input with one number for the row
//   hold(series)                  the same series, worked out once
//   sum(series), max(series), width(), parameter()
//   sums(series...)               an array of sums, for the wait of one
//   exp(v)                        as accurate as the dtype needs
//   write<k>(series)              a whole output
//   add_up<k>(series), give<k>(v) an output that is summed over rows, and one with a number a row
// and, where an input is each row's target:
//   is_target(), counts(), picked<i>()   counts() is false for the ignored index; picked is NaN
//                                        for a target outside the row
#pragma once

#include <utility>

#include "kernels/tensor/formulas.h"

namespace tensorad::TENSORAD_TARGET::tensor {

struct RowOperand {
  const char* name;
  Extent extent = Extent::kWhole;
  Role role = Role::kData;
  double absent = kNaN<double>;  // the value of an optional input that is not given
};

struct RowProgram {
  static constexpr int kTarget = -1;  // an input
  static constexpr int kHeld = 1;     // series at a time, which decides a GPU thread's share
  static constexpr bool kAddsUp = false;
  static constexpr std::array kOutputs{RowOperand{"result"}};
};

struct Softmax : RowProgram {
  static constexpr const char* kName = "softmax";
  static constexpr std::array kInputs{RowOperand{"input"}};

  template <class Row>
  TENSORAD_INLINE static void run(Row& row) {
    using V = typename Row::V;
    const auto x = row.template input<0>();
    const V top = row.max(x);
    const auto odds = row.hold([&](auto at) { return row.exp(x(at) - top); });
    const V scale = V(Element<V>(1)) / row.sum(odds);
    row.template write<0>([&](auto at) { return odds(at) * scale; });
  }
};

struct SoftmaxGradient : RowProgram {
  static constexpr const char* kName = "softmax";
  static constexpr int kHeld = 2;
  static constexpr std::array kInputs{RowOperand{"grad"}, RowOperand{"result"}};

  template <class Row>
  TENSORAD_INLINE static void run(Row& row) {
    const auto g = row.template input<0>();
    const auto y = row.template input<1>();
    const auto mean = row.sum([&](auto at) { return g(at) * y(at); });
    row.template write<0>([&](auto at) { return (g(at) - mean) * y(at); });
  }
};

struct LogSoftmax : RowProgram {
  static constexpr const char* kName = "log_softmax";
  static constexpr std::array kInputs{RowOperand{"input"}};

  template <class Row>
  TENSORAD_INLINE static void run(Row& row) {
    const auto x = row.template input<0>();
    const auto top = row.max(x);
    const auto rest = log(row.sum([&](auto at) { return row.exp(x(at) - top); }));
    row.template write<0>([&](auto at) { return x(at) - top - rest; });
  }
};

struct LogSoftmaxGradient : SoftmaxGradient {
  static constexpr const char* kName = "log_softmax";

  template <class Row>
  TENSORAD_INLINE static void run(Row& row) {
    const auto g = row.template input<0>();
    const auto y = row.template input<1>();
    const auto total = row.sum(g);
    row.template write<0>([&](auto at) { return g(at) - (row.exp(y(at)) * total); });
  }
};

inline constexpr RowOperand kWeight{"weight", Extent::kPerColumn, Role::kData, 1};
inline constexpr RowOperand kBias{"bias", Extent::kPerColumn, Role::kData, 0};

// From the sums of a row's distances to its rounded mean, and of their squares: what that mean
// lacks, and one over the standard deviation. The parameter is added to the variance. Without the
// first, a level row would give its mean's rounding error, magnified.
template <class Row, class V>
TENSORAD_INLINE auto residue_and_scale(const Row& row, const V& distances, const V& squares) {
  const V residue = distances / row.width();
  const V variance = (squares / row.width()) - (residue * residue);
  return std::pair(
      residue, V(Element<V>(1)) / sqrt(select(variance < V(), V(), variance) + row.parameter()));
}

// The mean and that scale.
template <class Row, class Series>
TENSORAD_INLINE auto moments_of(Row& row, const Series& x) {
  const auto rough = row.sum(x) / row.width();
  const auto distance = [&](auto at) { return x(at) - rough; };
  const auto sums = row.sums(distance, [&](auto at) { return distance(at) * distance(at); });
  const auto [residue, scale] = residue_and_scale(row, sums[0], sums[1]);
  return std::pair(rough + residue, scale);
}

struct LayerNorm : RowProgram {
  static constexpr const char* kName = "layer_norm";
  static constexpr std::array kInputs{RowOperand{"input"}, kWeight, kBias};

  template <class Row>
  TENSORAD_INLINE static void run(Row& row) {
    const auto x = row.template input<0>();
    const auto weight = row.template column<1>();
    const auto bias = row.template column<2>();
    const auto moments = moments_of(row, x);
    const auto& mean = moments.first;
    const auto& scale = moments.second;
    row.template write<0>(
        [&](auto at) { return ((x(at) - mean) * scale * weight(at)) + bias(at); });
  }
};

// What a product needs to normalise the rows itself. It is no op.
struct RowMoments : RowProgram {
  static constexpr std::array kInputs{RowOperand{"input"}};
  static constexpr std::array kOutputs{RowOperand{"mean", Extent::kPerRow, Role::kStatistic},
                                       RowOperand{"scale", Extent::kPerRow, Role::kStatistic}};

  template <class Row>
  TENSORAD_INLINE static void run(Row& row) {
    const auto [mean, scale] = moments_of(row, row.template input<0>());
    row.template give<0>(mean);
    row.template give<1>(scale);
  }
};

// The mean and the deviation are found again: that moves no more memory, and saves none.
struct LayerNormGradient : RowProgram {
  static constexpr const char* kName = "layer_norm";
  static constexpr int kHeld = 2;
  static constexpr bool kAddsUp = true;
  static constexpr std::array kInputs{RowOperand{"grad"}, RowOperand{"input"}, kWeight};
  static constexpr std::array kOutputs{RowOperand{"input"}, kWeight, kBias};

  template <class Row>
  TENSORAD_INLINE static void run(Row& row) {
    const auto g = row.template input<0>();
    const auto x = row.template input<1>();
    const auto weight = row.template column<2>();
    const auto mean = row.sum(x) / row.width();
    const auto distance = row.hold([&](auto at) { return x(at) - mean; });
    const auto by_z = [&](auto at) { return g(at) * weight(at); };
    const auto sums = row.sums(
        distance, [&](auto at) { return distance(at) * distance(at); }, by_z,
        [&](auto at) { return by_z(at) * distance(at); });
    const auto found = residue_and_scale(row, sums[0], sums[1]);
    const auto& scale = found.second;
    const auto shift = found.first * scale;
    const auto z = [&](auto at) { return (distance(at) * scale) - shift; };
    row.template add_up<1>([&](auto at) { return g(at) * z(at); });
    row.template add_up<2>(g);
    const auto level = sums[2] / row.width();
    const auto tilt = (sums[3] * scale / row.width()) - (level * shift);
    row.template write<0>([&](auto at) { return (by_z(at) - level - (z(at) * tilt)) * scale; });
  }
};

inline constexpr RowOperand kTargets{"target", Extent::kPerRow, Role::kIndex};

// Each row's loss, and its target's weight. The parameter is the label smoothing.
struct CrossEntropy : RowProgram {
  static constexpr const char* kName = "cross_entropy";
  static constexpr int kTarget = 1;
  static constexpr std::array kInputs{RowOperand{"input"}, kTargets, kWeight};
  static constexpr std::array kOutputs{RowOperand{"loss", Extent::kPerRow, Role::kStatistic},
                                       RowOperand{"share", Extent::kPerRow, Role::kStatistic}};

  template <class Row>
  TENSORAD_INLINE static void run(Row& row) {
    using V = typename Row::V;
    const auto x = row.template input<0>();
    const auto weight = row.template column<2>();
    const V top = row.max(x);
    const V rest = log(row.sum([&](auto at) { return row.exp(x(at) - top); }));
    const V share = row.template picked<2>();
    const V smoothing = row.parameter();
    V loss = (V(Element<V>(1)) - smoothing) * share * (rest - (row.template picked<0>() - top));
    if (!all(smoothing == V())) {
      const V spread = row.sum([&](auto at) { return weight(at) * (rest - (x(at) - top)); });
      loss = loss + (spread * smoothing / row.width());
    }
    row.template give<0>(keep(row.counts(), loss));
    row.template give<1>(keep(row.counts(), share));
  }
};

struct CrossEntropyGradient : RowProgram {
  static constexpr const char* kName = "cross_entropy";
  static constexpr int kTarget = 2;
  static constexpr std::array kInputs{RowOperand{"grad", Extent::kPerRow, Role::kStatistic},
                                      RowOperand{"input"}, kTargets, kWeight};

  template <class Row>
  TENSORAD_INLINE static void run(Row& row) {
    using V = typename Row::V;
    const auto x = row.template input<1>();
    const auto weight = row.template column<3>();
    const auto is_target = row.is_target();
    const V top = row.max(x);
    const auto odds = row.hold([&](auto at) { return row.exp(x(at) - top); });
    const V g = keep(row.counts(), row.template own<0>());
    const V smoothing = row.parameter();
    const V own = g * (V(Element<V>(1)) - smoothing) * keep(row.counts(), row.template picked<3>());
    const V each = g * smoothing / row.width();
    const V whole = all(smoothing == V()) ? own : own + (each * row.sum(weight));
    const V scale = whole / row.sum(odds);
    row.template write<0>([&](auto at) {
      return (odds(at) * scale) - keep(is_target(at), own) - (each * weight(at));
    });
  }
};

// Each is followed by its gradient.
using RowPrograms = List<Softmax, SoftmaxGradient, LogSoftmax, LogSoftmaxGradient, LayerNorm,
                         LayerNormGradient, CrossEntropy, CrossEntropyGradient>;

}  // namespace tensorad::TENSORAD_TARGET::tensor
