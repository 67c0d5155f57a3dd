// The GPU's Row. Its team is part of a warp, part of a block, a block or a cluster of blocks, and
// holds the row in registers: thread r has the steps r, r + threads, and so on. A row that is too
// wide for that, or strided, is streamed: each pass reads it again.
#pragma once

#include <cuda_pipeline.h>

#include "core/pointers.h"
#include "kernels/tensor/row.h"
#include "kernels/tensor/row_team.cuh"

namespace tensorad::cuda::tensor {

// Numbers of each series that a thread holds: half of its 64 registers in all, or a quarter if each
// needs an index of its own.
template <class S, class P, int kStep>
inline constexpr int kShare = (kStep > 1 ? 128 : 64) / sizeof(Real<S>) / P::kHeld;

inline constexpr int kRowsAhead = 2;

// A step is kStep elements, aligned. With kStep 0 the row is streamed. With kLooksAhead, the next
// rows of the first kHeld inputs are copied to shared memory while the team works, and its sums and
// the input after those stay in registers. kHalf is the dtype if S is Half.
template <class S, class P, int kStep, bool kLooksAhead, Dtype kHalf>
class Row : public RowBase<S, P> {
  using Base = RowBase<S, P>;
  using Base::job_;
  static constexpr bool kStreams = kStep == 0;
  static constexpr int kElements = kStreams ? 1 : kStep;
  static constexpr int kSteps = kShare<S, P, kStep> / kElements;
  static constexpr int kOutputs = std::tuple_size_v<decltype(P::kOutputs)>;
  using Index = std::conditional_t<kStreams, int64_t, int>;
  using Step = Packed<S, kElements>;

 public:
  using T = Real<S>;
  using V = T;

  struct At {
    Index first;
    int step, part;
  };

  TENSORAD_INLINE Row(const RowJob<P>& job, TeamShape shape)
      : Base(job),
        threads_(shape.threads * shape.blocks),
        members_(shape),
        rank_(((blockIdx.x % shape.blocks) * shape.threads) + (threadIdx.x & (shape.threads - 1))),
        team_((int64_t{blockIdx.x / shape.blocks} * (blockDim.x / shape.threads)) +
              (threadIdx.x / shape.threads)) {}

  // Only a team that adds up has several rows. Those of a block take as many turns, for its
  // barriers.
  TENSORAD_INLINE void run() {
    each_sum([&](int k, At at) { sum_of(k, at) = 0; });
    if constexpr (kLooksAhead) {
      for (int stage = 0; stage < kRowsAhead; ++stage)
        unrolled<P::kHeld>([&]<int kI> { send_for<kI>(team_ + (stage * job_.teams), stage); });
      column_ = hold(Column(job_.inputs[P::kHeld]));
    }
    for (int64_t first = 0; first < job_.rows(); first += job_.teams) {
      has_row_ = team_ < job_.teams && first + team_ < job_.rows();
      width_ = has_row_ ? static_cast<Index>(job_.lines.width) : 0;
      if (!kStreams) __builtin_assume(job_.lines.inner == 1);
      this->go_to(has_row_ ? first + team_ : 0);
      P::run(*this);
      if constexpr (!P::kAddsUp) break;
      stage_ = (stage_ + 1) % kRowsAhead;
    }
    if constexpr (!kStreams)
      each_sum([&](int k, At at) {
        job_.template partial<T>(k, team_)[at.first + at.part] = sum_of(k, at);
      });
  }

  template <int kI>
  TENSORAD_INLINE auto input() const {
    const S* data = settled(static_cast<const S*>(job_.inputs[kI].data) + this->start_);
    if constexpr (kStreams) {
      return [data, stride = job_.lines.inner](At at) {
        return widened<T>(data[at.first * stride], kHalf);
      };
    } else if constexpr (kLooksAhead) {
      HeldInput held{};
      __pipeline_wait_prior((kRowsAhead * P::kHeld) - 1);
      each_step([&](At at) { held.steps[at.step] = *slot<Step>((stage_ * P::kHeld) + kI, at); });
      send_for<kI>(this->row_ + (kRowsAhead * job_.teams), stage_);
      return held;
    } else {
      HeldInput held{};
      each_step(
          [&](At at) { held.steps[at.step] = *reinterpret_cast<const Step*>(data + at.first); });
      return held;
    }
  }

  template <int kI>
  TENSORAD_INLINE auto column() const {
    if constexpr (kLooksAhead) {
      static_assert(kI == P::kHeld);
      return column_;
    } else {
      return Column(job_.inputs[kI]);
    }
  }

  template <class Series>
  TENSORAD_INLINE auto hold(const Series& series) const {
    if constexpr (kStreams) {
      return series;
    } else {
      Held held{};
      each([&](At at) { held.of[at.step][at.part] = series(at); });
      return held;
    }
  }

  template <class... Series>
  TENSORAD_INLINE auto sums(const Series&... series) {
    return members_.combined(std::array{own_sum(series)...}, [](T a, T b) { return a + b; });
  }

  template <class Series>
  TENSORAD_INLINE T sum(const Series& series) {
    return sums(series)[0];
  }

  template <class Series>
  TENSORAD_INLINE T max(const Series& series) {
    T top = -kInfinity<T>;
    each([&](At at) { top = fmax(top, series(at)); });
    return members_.combined(std::array{top}, [](T a, T b) { return fmax(a, b); })[0];
  }

  TENSORAD_INLINE static T exp(T x) {
    if constexpr (std::same_as<S, Half>) {
      return __expf(x);
    } else {
      return std::exp(x);
    }
  }

  TENSORAD_INLINE auto is_target() const {
    return [target = this->target_](At at) { return at.first + at.part == target; };
  }

  template <int kK, class Series>
  TENSORAD_INLINE void write(const Series& series) const {
    const Port& port = job_.outputs[kK];
    if (port.data == nullptr) return;
    S* data = settled(static_cast<S*>(port.data) + this->start_);
    each_step([&](At at) {
      Step step;
      each_part(at, [&](At own) { step.of[own.part] = narrowed<S>(series(own), kHalf); });
      *reinterpret_cast<Step*>(data + (kStreams ? at.first * job_.lines.inner : at.first)) = step;
    });
  }

  template <int kK, class Series>
  TENSORAD_INLINE void add_up(const Series& series) {
    if (job_.outputs[kK].data != nullptr) each([&](At at) { sum_of(kK, at) += series(at); });
  }

  template <int kK>
  TENSORAD_INLINE void give(T x) const {
    if (has_row_ && rank_ == 0) tensor::write<T>(job_.outputs[kK], this->row_, x);
  }

 private:
  struct HeldInput {
    Step steps[kSteps];

    TENSORAD_INLINE T operator()(At at) const {
      return widened<T>(steps[at.step].of[at.part], kHalf);
    }
  };

  // Every row reads it, so the rows must not push it out of the L1 cache.
  TENSORAD_INLINE static Step lasting(const S* data) {
    if constexpr (kStep > 1) {
      uint4 words;
      asm volatile("ld.global.nc.L1::evict_last.v4.b32 {%0, %1, %2, %3}, [%4];"
                   : "=r"(words.x), "=r"(words.y), "=r"(words.z), "=r"(words.w)
                   : "l"(data));
      return __builtin_bit_cast(Step, words);
    } else {
      return {*data};
    }
  }

  // Parts are asked for in order, so the first loads the step.
  struct Column {
    const S* data;
    T absent;
    mutable Step step{};

    TENSORAD_INLINE explicit Column(const Port& port)
        : data(static_cast<const S*>(port.data)), absent(static_cast<T>(port.constant)) {}

    TENSORAD_INLINE T operator()(At at) const {
      if (at.part == 0 && data != nullptr) step = lasting(data + at.first);
      return data != nullptr ? widened<T>(step.of[at.part], kHalf) : absent;
    }
  };

  struct Held {
    T of[kSteps][kElements];

    TENSORAD_INLINE T operator()(At at) const { return of[at.step][at.part]; }
  };

  template <class Body>
  TENSORAD_INLINE void each_step(Body body) const {
    if constexpr (kStreams) {
      TENSORAD_UNROLL_BY(4)
      for (int64_t first = rank_; first < width_; first += threads_) body(At{first, 0, 0});
    } else {
      TENSORAD_UNROLL
      for (int step = 0; step < kSteps; ++step) {
        const int first = ((step * threads_) + rank_) * kElements;
        if (first < width_) body(At{first, step, 0});
      }
    }
  }

  template <class Body>
  TENSORAD_INLINE static void each_part(At at, Body body) {
    TENSORAD_UNROLL
    for (at.part = 0; at.part < kElements; ++at.part) body(at);
  }

  template <class Body>
  TENSORAD_INLINE void each(Body body) const {
    each_step([&](At at) { each_part(at, body); });
  }

  // This thread's place in shared memory for one step of a series.
  template <class Packet>
  TENSORAD_INLINE static Packet* slot(int series, At at) {
    constexpr int kSeries = kLooksAhead ? kRowsAhead * P::kHeld : kOutputs - 1;
    extern __shared__ __align__(16) char slots[];
    const int warp = threadIdx.x / kWarpSize;
    return reinterpret_cast<Packet*>(slots) + (warp * kSeries * kSteps * kWarpSize) + team_rank(0) +
           (((series * kSteps) + at.step) * kWarpSize);
  }

  // It copies nothing if this thread has no row now.
  template <int kI>
  TENSORAD_INLINE void send_for(int64_t row, int stage) const {
    const S* data = settled(static_cast<const S*>(job_.inputs[kI].data) + (row * job_.lines.width));
    if (row < job_.lines.outer)
      each_step([&](At at) {
        __pipeline_memcpy_async(slot<Step>((stage * P::kHeld) + kI, at), data + at.first,
                                sizeof(Step));
      });
    __pipeline_commit();
  }

  // A thread's own sums over rows: in the workspace, in registers or in shared memory.
  TENSORAD_INLINE T& sum_of(int output, At at) {
    if constexpr (kStreams) {
      return job_.template partial<T>(output, team_)[at.first];
    } else if constexpr (kLooksAhead) {
      return sums_[output - 1].of[at.step][at.part];
    } else {
      return slot<Packed<T, kElements>>(output - 1, at)->of[at.part];
    }
  }

  template <class Body>
  TENSORAD_INLINE void each_sum(Body body) {
    if constexpr (P::kAddsUp) {
      width_ = team_ < job_.teams ? static_cast<Index>(job_.lines.width) : 0;
      TENSORAD_UNROLL
      for (int k = 1; k < kOutputs; ++k) each([&](At at) { body(k, at); });
    }
  }

  template <class Series>
  TENSORAD_INLINE T own_sum(const Series& series) const {
    if constexpr (kStreams) {
      LongSum<T> whole;
      each([&](At at) { whole.add(series(at)); });
      return static_cast<T>(whole.total());
    } else {
      T sums[kElements] = {};
      each([&](At at) { sums[at.part] += series(at); });
      TENSORAD_UNROLL
      for (int i = 1; i < kElements; ++i) sums[0] += sums[i];
      return sums[0];
    }
  }

  int threads_;
  RowTeam<T, !kStreams && !kLooksAhead> members_;
  int rank_;
  int64_t team_;
  Index width_ = 0;
  bool has_row_ = false;
  unsigned stage_ = 0;
  Held sums_[kOutputs], column_;
};

}  // namespace tensorad::cuda::tensor
