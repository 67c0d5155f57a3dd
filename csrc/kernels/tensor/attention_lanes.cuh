// The steps of attention on the tensor cores of sm_90a. Scores and sums are fragments, so a lane
// has parts of two of the block's own rows.
#pragma once

#include "core/quick_math.h"
#include "kernels/tensor/attention_blocks.cuh"

namespace tensorad::cuda::tensor {

// The tiles that a task sees. Those of queries are each of one head, and come for every head.
template <bool kOwnsQueries>
struct Sweep {
  // A block that owns keys has two gradients' sums, and so fewer registers for scores.
  static constexpr int kTile = kOwnsQueries ? 128 : 64;

  int begin, end, heads;

  TENSORAD_INLINE Sweep(const Attention& job, const AttentionTasks::Task& task)
      : begin(larger(seen(job, task.own.begin).begin / kTile * kTile, task.others.begin)),
        end(smaller(seen(job, task.own.end - 1).end, task.others.end)),
        heads(kOwnsQueries ? 1 : job.heads) {}

  // As Attention::seen, but in positions.
  TENSORAD_INLINE static Stretch seen(const Attention& job, int64_t row) {
    if constexpr (kOwnsQueries) return job.seen<true>(row);
    return {larger<int64_t>(row - job.lead, 0), job.positions};
  }

  // Calls visit(head in the group, first position).
  template <class Visit>
  TENSORAD_INLINE void each(Visit visit) const {
    for (int head = 0; head < (kOwnsQueries ? 1 : heads); ++head) {
      for (int first = begin; first < end; first += kTile) visit(head, first);
    }
  }
};

template <int kRows, int kCount>
TENSORAD_INLINE void send_for_tile(Box<kRows> (&boxes)[kCount], uint64_t& arrived,
                                   const BoxMap& map, int first, int head, int sample) {
  unrolled<kCount>(
      [&]<int kI> { map.load(boxes[kI], arrived, kI * kBoxColumns, first, head, sample); });
}

// Over the four lanes that share a row.
template <class Join>
TENSORAD_INLINE float across_row(float x, Join join) {
  x = join(x, __shfl_xor_sync(kWholeWarp, x, 1));
  return join(x, __shfl_xor_sync(kWholeWarp, x, 2));
}

// A working thread. Depth and width are padded with zeros to kSide.
template <Math kHalf, int kSide, bool kOwnsQueries>
class AttentionLane {
 public:
  static constexpr int kTile = Sweep<kOwnsQueries>::kTile;
  using Own = Box<kOwnRows>[kSide / kBoxColumns];
  using Tile = Box<kTile>[kSide / kBoxColumns];
  using Scores = float[kTile / 2];
  using Weights = uint32_t[kTile / 4];  // in pairs
  using Sums = float[kSide / 2];

  TENSORAD_INLINE AttentionLane(const Attention& job, const AttentionTasks::Task& task, int warp)
      : job_(job),
        sample_(task.sample),
        group_(task.group),
        warp_(warp),
        top_(task.own.begin + (16 * warp)) {
    unrolled<2>([&]<int kI> {
      const Stretch seen = Sweep<kOwnsQueries>::seen(job, row(kI));
      edges_[kI] = kOwnsQueries ? seen.end : seen.begin;
    });
  }

  [[nodiscard]] TENSORAD_INLINE int row(int i) const { return top_ + fragment_row(2 * i); }

  // Sends for the lane's part of its two rows.
  TENSORAD_INLINE void hold(const GroupRows& x, Own& boxes) const {
    const auto* origin = static_cast<const Half*>(x.port.data);
    unrolled<2>([&]<int kI> {
      const Half* start = origin + x.offset(sample_, group_, row(kI));
      const int columns = row(kI) < x.rows ? x.columns : 0;
      unrolled<kSide / 32>([&]<int kJ> {
        const int chunk = (4 * kJ) + (team_rank(0) % 4);
        const int count = larger(smaller(columns - (8 * chunk), 8), 0);
        send_for_chunk(boxes[kJ / 2].chunk((16 * warp_) + fragment_row(2 * kI), chunk % 8),
                       count > 0 ? start + (8 * chunk) : origin, count);
      });
    });
  }

  // Each starts a batch: the products of the own rows with the tile's, or the tile's rows,
  // weighted.
  TENSORAD_INLINE void start_dots(Scores& x, const Own& own, const Tile& tile) const {
    unrolled<kSide / 16>([&]<int kPart> {
      start_product<kHalf>(x, Described<true>(own, kPart, warp_ / 4 * kGroupRows),
                           Described<true>(tile, kPart), kPart > 0);
    });
    close_batch();
  }
  TENSORAD_INLINE static void start_adding(Sums& sums, const Weights& weights, const Tile& tile) {
    unrolled<kTile / 16>([&]<int kPart> {
      start_product<kHalf>(sums, weights + (4 * kPart), Described<false>(tile, kPart), true);
    });
    close_batch();
  }

  // Scales and masks the dots, with the same roundings in every pass. What a row does not see is
  // minus infinity. Queries beyond the end are left to their statistics.
  TENSORAD_INLINE void score(Scores& x, int head, int first) const {
    const auto scale = static_cast<float>(job_.scale);
    each_score([&]<int kI> { x[kI] = __fmul_rn(x[kI], scale); });
    if (job_.mask.port.data != nullptr)
      unrolled<2>([&]<int kRow> { add_mask<kRow>(x, head, first); });
    const int own = first + fragment_column(0);
    const int edges[] = {edges_[0] - own, edges_[1] - own};
    const auto hides = [&](int i, int column) {
      return kOwnsQueries ? column >= edges[i] : column < edges[i];
    };
    if (!__any_sync(kWholeWarp, kOwnsQueries ? hides(0, kTile - 7) : hides(1, 0))) return;
    each_score([&]<int kI> {
      if (hides(kI / 2 % 2, (kI / 4 * 8) + (kI % 2))) x[kI] = -kInfinity<float>;
    });
  }

  template <class Body>
  TENSORAD_INLINE static void each_score(Body body) {
    unrolled<kTile / 2>(body);
  }

  TENSORAD_INLINE static void narrow(const Scores& x, Weights& weights) {
    unrolled<kTile / 4>([&]<int kI> { weights[kI] = as_pair<kHalf>(x[2 * kI], x[(2 * kI) + 1]); });
  }

  // Each row times its factor.
  TENSORAD_INLINE void put(const SplitRows<Half>& target, int64_t split, const Sums& sums,
                           float2 factors) const {
    target.put(split, [&]<class E>(const GroupRows& x) {
      unrolled<2>([&]<int kRow> {
        if (row(kRow) >= x.rows) return;
        E* start = static_cast<E*>(x.port.data) + x.offset(sample_, group_, row(kRow)) +
                   fragment_column(0);
        const int left = static_cast<int>(x.columns) - fragment_column(0);
        const float factor = kRow == 0 ? factors.x : factors.y;
        const auto pair = [&](int j) {
          const Packed<float, 2> own{sums[(4 * j) + (2 * kRow)] * factor,
                                     sums[(4 * j) + (2 * kRow) + 1] * factor};
          if constexpr (std::same_as<E, Half>) {
            return __builtin_bit_cast(Packed<E, 2>, as_pair<kHalf>(own.of[0], own.of[1]));
          } else {
            return own;
          }
        };
        if (x.columns % 2 == 0) {
          unrolled<kSide / 8>([&]<int kJ> {
            if (8 * kJ < left) *reinterpret_cast<Packed<E, 2>*>(start + (8 * kJ)) = pair(kJ);
          });
        } else {
          unrolled<kSide / 4>([&]<int kN> {
            constexpr int kColumn = (kN / 2 * 8) + (kN % 2);
            if (kColumn < left) start[kColumn] = pair(kN / 2).of[kN % 2];
          });
        }
      });
    });
  }

  TENSORAD_INLINE void put(const SplitRows<float>& target, int64_t split, int i,
                           float value) const {
    if (team_rank(0) % 4 != 0 || row(i) >= target.whole.rows) return;
    target.put(split, [&]<class E>(const GroupRows& x) {
      write<E>(x.port, x.offset(sample_, group_, row(i)), value);
    });
  }

 private:
  template <int kRow>
  TENSORAD_INLINE void add_mask(Scores& x, int head, int first) const {
    const GroupRows& mask = job_.mask;
    const int64_t step = kOwnsQueries ? mask.column_stride : mask.position_stride;
    const int own = first + fragment_column(0);
    const bool exists = row(kRow) < (kOwnsQueries ? mask.rows : mask.columns);
    const int left =
        exists ? static_cast<int>(kOwnsQueries ? job_.length : job_.positions) - own : 0;
    const float* next =
        static_cast<const float*>(mask.port.data) + (own * step) +
        (kOwnsQueries ? mask.offset(sample_, group_, row(kRow))
                      : mask.start(sample_, group_, head) + (row(kRow) * mask.column_stride));
    // The key pass is so short of registers that ptxas would wait for each load in turn.
    constexpr int kTogether = kOwnsQueries ? 1 : 8;
    unrolled<kTile / 4 / kTogether>([&]<int kRun> {
      float terms[kTogether];
      unrolled<kTogether>([&]<int kI> {
        constexpr int kN = (kRun * kTogether) + kI;
        terms[kI] = (kN / 2 * 8) + (kN % 2) < left ? __ldg(next) : 0;
        next += (kN % 2 == 0 ? 1 : 7) * step;
      });
      unrolled<kTogether>([&]<int kI> {
        constexpr int kN = (kRun * kTogether) + kI;
        float& score = x[(kN / 2 * 4) + (2 * kRow) + (kN % 2)];
        score = __fadd_rn(score, terms[kI]);
      });
    });
  }

  const Attention& job_;
  int sample_, group_, warp_, top_;
  int edges_[2];  // where what a query sees ends, or where the queries that see a key begin
};

// Calls run.operator()<kHalf, kSide>().
template <class Run>
void with_sides(const Attention& job, Run run) {
  with_math<Half>(job.queries.port.dtype, false, [&]<Math kHalf> {
    larger(job.depth, job.width) <= 64 ? run.template operator()<kHalf, 64>()
                                       : run.template operator()<kHalf, 128>();
  });
}

}  // namespace tensorad::cuda::tensor
