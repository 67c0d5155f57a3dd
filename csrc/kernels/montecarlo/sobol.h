// Scrambled Sobol points, laid along a path by a Brownian bridge.
//
// Each dimension of each scrambling has a nested uniform (Owen) scramble of its own, by the hash of
// Laine and Karras with Vegdahl's constants. One of its steps adds a random word and the others are
// bijections, so every point is uniform, and an estimate is unbiased.
#pragma once

#include "core/normal.h"
#include "kernels/montecarlo/operands.h"
#include "kernels/montecarlo/pseudo_random.h"

namespace tensorad::TENSORAD_TARGET {

template <class T>
class SobolPoints {
 public:
  using V = Lanes<T>;
  using W = Words<T>;

  // `bits` is how many a point's index can have.
  TENSORAD_INLINE SobolPoints(const PseudoRandom<T, false>& random, const int64_t* directions,
                              int bits)
      : philox_(random.philox()),
        directions_(directions),
        bits_(bits),
        scrambling_(random.low_word() & Word<T>{mc::kScramblings - 1}),
        index_((random.low_word() >> kLogScramblings) |
               (random.high_word() << (32 - kLogScramblings))) {}

  // The middle of the point's cell of 2^-32, so never 0 or 1, as a normal draw.
  [[nodiscard]] TENSORAD_INLINE V normal(int dimension) const {
    const int64_t* direction = directions_ + (int64_t{dimension} * mc::kSobolBits);
    W point{};
    for (int bit = 0; bit < bits_; ++bit) {
      const W chosen = W() - ((index_ >> bit) & Word<T>{1});
      point = point ^ (chosen & Word<T>{static_cast<uint32_t>(direction[bit])});
    }
    const auto keys = philox_(PhiloxBlock<W>{{scrambling_, W(dimension), W(), W(kKeyStream)}});
    W x = reversed(point << (32 - mc::kSobolBits));
    x = x ^ (x * Word<T>{0x3d20adea});
    x = (x + keys.word[0]) * (keys.word[1] | Word<T>{1});
    x = x ^ (x * Word<T>{0x05526c56});
    x = reversed(x ^ (x * Word<T>{0x53a22864}));
    const W upper = x >> 31;
    const W from_end = (x ^ (W() - upper)) & Word<T>{0x7fffffff};
    const V tail = lower_normal_quantile((convert<T>(from_end) * T(0x1p-32)) + T(0x1p-33));
    return tail * (T(1) - (convert<T>(upper) * T(2)));
  }

  // Fills walk(0) to walk(steps) with the partial sums of that many standard normal draws. The
  // first dimension sets the end, and each further level halves the gaps.
  template <class Walk>
  TENSORAD_INLINE void bridge(int steps, int first_dimension, int stride, Walk walk) const {
    walk(0) = V();
    int dimension = first_dimension;
    const auto place = [&](int at, const V& mean, T variance) {
      walk(at) = mean + (normal(dimension) * sqrt(variance));
      dimension += stride;
    };
    for (int level = -1; (int64_t{1} << larger(level, 0)) < steps || level < 0; ++level) {
      for (int64_t gap = 0; gap < int64_t{1} << larger(level, 0); ++gap) {
        const auto boundary = [&](int64_t half) {
          return static_cast<int>((half * steps) >> (level + 1));
        };
        const int left = boundary(2 * gap);
        const int middle = boundary((2 * gap) + 1);
        const int right = boundary((2 * gap) + 2);
        if (middle == left || middle == right) continue;
        const bool is_end = level < 0;
        const T share = is_end ? 0 : static_cast<T>(middle - left) / static_cast<T>(right - left);
        const V start = walk(left);
        place(middle, start + ((walk(is_end ? left : right) - start) * share),
              static_cast<T>(middle - left) * (1 - share));
      }
    }
  }

 private:
  static constexpr int kLogScramblings = 5;
  static_assert(1 << kLogScramblings == mc::kScramblings);
  static constexpr uint32_t kKeyStream = 0x80000000U;

  // Of the low 32 bits.
  TENSORAD_INLINE static W reversed(W x) {
#ifdef __CUDACC__
    return __brev(x);
#else
    constexpr uint32_t kLowHalves[] = {0x55555555, 0x33333333, 0x0f0f0f0f, 0x00ff00ff, 0x0000ffff};
    TENSORAD_UNROLL
    for (int i = 0; i < 5; ++i) {
      const W mask = Word<T>{kLowHalves[i]};
      x = ((x >> (1 << i)) & mask) | ((x & mask) << (1 << i));
    }
    return x;
#endif
  }

  const Philox<false>& philox_;
  const int64_t* directions_;
  int bits_;
  W scrambling_, index_;
};

}  // namespace tensorad::TENSORAD_TARGET
