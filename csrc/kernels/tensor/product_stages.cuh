// The factors of a block's tile on their way through shared memory, by asynchronous copies.
#pragma once

#include "kernels/tensor/product_tiles.cuh"

namespace tensorad::cuda::tensor {

template <class S>
inline constexpr int kStageDepth = 64 / sizeof(S);

// One factor's part of a stage, laid out as in memory. The padding keeps a read's rows in different
// banks.
template <class S, int kLineCount, bool kIsDeep>
struct alignas(16) FactorStage {
  using Storage = S;
  static constexpr int kLines = kLineCount;
  static constexpr bool kDeep = kIsDeep;
  static constexpr int kRows = kDeep ? kLines : kStageDepth<S>;
  static constexpr int kRun = kDeep ? kStageDepth<S> : kLines;

  S of[kRows][kRun + (sizeof(S) == 8 || (sizeof(S) == 4 && kDeep) ? 4 : 8)];

  TENSORAD_INLINE const S& operator()(int line, int k) const {
    return kDeep ? of[line][k] : of[k][line];
  }
};

// A thread's chunks of a stage. They lie at one place along rows that are kApart apart.
template <class FactorStage, int kThreads>
struct StageShare {
  using Stage = FactorStage;
  using S = typename Stage::Storage;
  static constexpr int kAcross = Stage::kRun / kChunk<S>;
  static constexpr int kApart = kThreads / kAcross;
  static constexpr int kChunks = Stage::kRows / kApart;

  TENSORAD_INLINE static int row(int i = 0) { return (threadIdx.x / kAcross) + (i * kApart); }
  TENSORAD_INLINE static int along() { return threadIdx.x % kAcross * kChunk<S>; }

  TENSORAD_INLINE static void send_for(Stage& stage, int i, const S* source, int count) {
    send_for_chunk(&stage.of[row(i)][along()], source, count);
  }

  // Once the thread's own chunks have arrived, and before others read them.
  TENSORAD_INLINE void settle(Stage& /*stage*/) {}
};

// From a strided factor. What lies beyond it arrives as zeros.
template <class Stage, int kThreads>
class StageFiller : public StageShare<Stage, kThreads> {
  using Share = StageShare<Stage, kThreads>;
  using S = typename Share::S;
  static constexpr bool kDeep = Stage::kDeep;

 public:
  TENSORAD_INLINE StageFiller(const Factor& x, int64_t sample, int64_t line, int64_t first,
                              int depth)
      : x_(x),
        lines_(static_cast<int>(smaller<int64_t>(x.lines - line, Stage::kLines))),
        depth_(depth) {
    next_ = static_cast<const S*>(x.port.data) + (sample * x.batch_stride) +
            (line * x.line_stride) + (first * x.depth_stride) + (Share::row() * pitch()) +
            Share::along();
  }

  TENSORAD_INLINE void fill(Stage& stage) {
    const int64_t apart = Share::kApart * pitch();
    if (lines_ == Stage::kLines && depth_ >= kStageDepth<S>) {
      unrolled<Share::kChunks>(
          [&]<int kI> { Share::send_for(stage, kI, next_ + (kI * apart), kChunk<S>); });
    } else {
      const int count = smaller((kDeep ? depth_ : lines_) - Share::along(), kChunk<S>);
      unrolled<Share::kChunks>([&]<int kI> {
        const bool exists = count > 0 && Share::row(kI) < (kDeep ? lines_ : depth_);
        Share::send_for(stage, kI,
                        exists ? next_ + (kI * apart) : static_cast<const S*>(x_.port.data),
                        exists ? count : 0);
      });
    }
    next_ += kStageDepth<S> * (kDeep ? 1 : pitch());
    depth_ -= kStageDepth<S>;
  }

 private:
  [[nodiscard]] TENSORAD_INLINE int64_t pitch() const {
    return kDeep ? x_.line_stride : x_.depth_stride;
  }

  const Factor& x_;
  const S* next_;
  int lines_, depth_;  // that are left
};

// The first factor of a product that normalises it. It is deep.
template <class Stage, int kThreads>
class NormalFiller : public StageFiller<Stage, kThreads> {
  using Share = StageShare<Stage, kThreads>;
  using S = typename Share::S;
  using T = Real<S>;

 public:
  TENSORAD_INLINE NormalFiller(const Product& job, int64_t line, int64_t first, int depth)
      : StageFiller<Stage, kThreads>(job.a, 0, line, first, depth),
        job_(job),
        k_(first + Share::along()) {
    const auto norm = job.norm.as<T>();
    unrolled<Share::kChunks>([&]<int kI> {
      const int64_t row = smaller(line + Share::row(kI), job.a.lines - 1);
      means_[kI] = norm.means[row];
      scales_[kI] = norm.scales[row];
    });
  }

  TENSORAD_INLINE void settle(Stage& stage) {
    const auto norm = job_.norm.as<T>();
    const Dtype dtype = job_.a.port.dtype;
    const auto weights = *reinterpret_cast<const Raw<S, T>*>(norm.weights + k_);
    const auto biases = *reinterpret_cast<const Raw<S, T>*>(norm.biases + k_);
    unrolled<Share::kChunks>([&]<int kI> {
      auto& place = *reinterpret_cast<Raw<S, S>*>(&stage.of[Share::row(kI)][Share::along()]);
      Raw<S, S> x = place;
      unrolled<kChunk<S>>([&]<int kJ> {
        x.of[kJ] = narrowed<S>(normalised(widened<T>(x.of[kJ], dtype), means_[kI], scales_[kI],
                                          weights.of[kJ], biases.of[kJ]),
                               dtype);
      });
      place = x;
    });
    k_ += kStageDepth<S>;
  }

 private:
  const Product& job_;
  int64_t k_;
  T means_[Share::kChunks], scales_[Share::kChunks];
};

}  // namespace tensorad::cuda::tensor
