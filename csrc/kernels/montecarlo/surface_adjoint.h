// Takes cotangents of local volatilities back to a surface's nodes.
//
// Each lane has a column of its own, with two sums for each spot node: for the rows before and
// after the step. So nothing is atomic. As the sweep goes back a row, the team totals the later
// sums, and they start again as the earlier ones.
#pragma once

#include "kernels/montecarlo/surface.h"

namespace tensorad::TENSORAD_TARGET {

template <class T>
class SurfaceAdjoint {
 public:
  TENSORAD_HOST_INLINE static TeamNeeds needs(int spots, bool by_spots) {
    const int64_t bytes = int64_t{spots + 1} * kNodePitch * sizeof(T);
    return {0, by_spots ? bytes : 0, bytes};
  }

  // The first bins of the volatilities and of the spot nodes; -1 if they are not wanted.
  TENSORAD_INLINE SurfaceAdjoint(const Team& team, char* scratch, int times, int spots,
                                 int64_t vol_bin, int64_t spot_bin)
      : team_(team),
        vols_(reinterpret_cast<T*>(team.quick)),
        nodes_(reinterpret_cast<T*>(scratch)),
        last_row_((times - 1) * spots),
        spots_(spots),
        vol_bin_(static_cast<int>(vol_bin)),
        spot_bin_(static_cast<int>(spot_bin)) {}

  TENSORAD_INLINE void start() {
    const auto clear = [&](T* sums) {
      for (int i = team_rank(0); i < (spots_ + 1) * 2 * kPackets; i += kTeamThreads)
        reinterpret_cast<Packet<T>*>(sums)[i] = {};
    };
    if (vol_bin_ >= 0) clear(vols_);
    if (spot_bin_ >= 0) clear(nodes_);
    team_sync();
  }

  // Starts a step, whose `row` is the place of that row's first node. Returns the share for
  // add_to_vols. kShared says that the sums are in the GPU's shared memory.
  template <bool kShared>
  TENSORAD_INLINE T enter(int row, T weight) {
    if (row != row_) {
      if (row_ != kNoRow && vol_bin_ >= 0) {
        later_ =
            leave<kShared>(vols_, team_.bins + vol_bin_, {spots_, last_row_, row_, row, later_});
      }
      row_ = row;
    }
    return later_ == 0 ? 1 - weight : weight;
  }

  template <bool kShared>
  TENSORAD_INLINE void add_to_vols(const SurfacePoint<T>& point, const Lanes<T>& by_vol,
                                   T share) const {
    if (kShared || vol_bin_ >= 0) scatter(in_shared<kShared>(vols_), point, by_vol, share);
  }

  // Moving a node up moves its share of the surface with it.
  TENSORAD_INLINE void add_to_spots(const SurfacePoint<T>& point, const Lanes<T>& by_vol) const {
    if (spot_bin_ >= 0) scatter(nodes_, point, -by_vol * point.slope, 0);
  }

  TENSORAD_INLINE void finish(const Source<T>& spots) {
    enter<false>(kNoRow, 0);
    if (spot_bin_ < 0) return;
    total(nodes_, spots_,
          [&](int node, T sum) { team_.add_own(spot_bin_ + node, sum / spots[node]); });
  }

 private:
  // The sums are [node, 2, lane].
  static constexpr int kNodePitch = 2 * kTeamLanes<T>;
  static constexpr int kPackets = kTeamLanes<T> / kPacketSize<T>;
  static constexpr int kNoRow = -(1 << 30);

  // `share` of the term goes to the second sums, and the rest to the first.
  TENSORAD_INLINE static void scatter(T* sums, const SurfacePoint<T>& point, const Lanes<T>& term,
                                      T share) {
    const Lanes<T> upper = term * point.blend;
    const Lanes<T> lower = term - upper;
    for (int i = 0; i < kWidth<T>; ++i) {
      // Volatile, or the GPU would wait for each load before it starts the next.
      volatile T* own = sums + ((point.cell[i] * kNodePitch) + team_rank(i));
      const T terms[] = {lane(lower, i) * (1 - share), lane(lower, i) * share,
                         lane(upper, i) * (1 - share), lane(upper, i) * share};
      const T before[] = {own[0], own[kTeamLanes<T>], own[2 * kTeamLanes<T>],
                          own[3 * kTeamLanes<T>]};
      TENSORAD_UNROLL
      for (int k = 0; k < 4; ++k) own[k * kTeamLanes<T>] = before[k] + terms[k];
    }
  }

  template <bool kShared>
  TENSORAD_INLINE static T* in_shared(T* sums) {
#ifdef __CUDACC__
    if constexpr (kShared) __builtin_assume(__isShared(sums));
#endif
    return sums;
  }

  // A thread totals a node over the lanes, and clears it. Neighbours start at different packets, so
  // that they read different banks.
  template <class Emit>
  TENSORAD_INLINE static void total(T* sums, int spots, Emit emit) {
    team_sync();
    for (int node = team_rank(0); node < spots; node += kTeamThreads) {
      auto* packets = reinterpret_cast<Packet<T>*>(sums) + (node * 2 * kPackets);
      Packet<T> partial{};
      TENSORAD_UNROLL
      for (int k = 0; k < kPackets; ++k) {
        const Packet<T> terms = packets[k ^ (node & (kPackets - 1))];
        for (int i = 0; i < kPacketParts<T>; ++i) partial.part[i] += terms.part[i];
      }
      TENSORAD_UNROLL
      for (int k = 0; k < kPackets; ++k) packets[k ^ (node & (kPackets - 1))] = {};
      Lanes<T> sum{};
      for (const Lanes<T>& part : partial.part) sum += part;
      emit(node, lane_sum<T>(sum));
    }
    team_sync();
  }

  struct Departure {
    int spots, last_row, from, to, later;
  };

  // Totals the later row's sums, and the earlier one's too if the step skips a row. Returns which
  // sums are then the later.
  template <bool kShared>
  // NOLINTNEXTLINE(readability-non-const-parameter): the team adds to the bins
  TENSORAD_OUTLINE static int leave(T* sums, double* bins, Departure step) {
    for (int row = step.from + step.spots; row >= larger(step.from, step.to + (2 * step.spots));
         row -= step.spots) {
      total(in_shared<kShared>(sums) + (step.later * kTeamLanes<T>), step.spots,
            [&](int node, T sum) {
              if (row <= step.last_row) Team{nullptr, nullptr, bins}.add_own(row + node, sum);
            });
      step.later = 1 - step.later;
    }
    return step.later;
  }

  const Team& team_;
  T* vols_;
  T* nodes_;
  int last_row_, spots_;
  int vol_bin_, spot_bin_;
  int row_ = kNoRow;
  int later_ = 1;  // which of a node's two sums is the later row's
};

}  // namespace tensorad::TENSORAD_TARGET
