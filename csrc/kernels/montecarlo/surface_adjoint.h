// Takes cotangents of local volatilities back to a surface's nodes.
//
// Each lane has a column of its own, with a pair of sums for each spot node: for the rows before
// and after the step. So nothing is atomic. When the steps leave those rows, the team totals the
// columns.
#pragma once

#include "kernels/montecarlo/surface.h"

namespace tensorad::TENSORAD_TARGET {

template <class T>
class SurfaceAdjoint {
 public:
  TENSORAD_HOST_INLINE static TeamNeeds needs(int spots, bool by_spots) {
    const int64_t bytes = int64_t{spots + 1} * kTeamLanes<T> * sizeof(Pair);
    return {0, by_spots ? bytes : 0, bytes};
  }

  // The first bins of the volatilities and of the spot nodes; -1 if they are not wanted.
  TENSORAD_INLINE SurfaceAdjoint(const Team& team, char* scratch, int times, int spots,
                                 int64_t vol_bin, int64_t spot_bin)
      : team_(team),
        vols_(reinterpret_cast<Pair*>(team.quick)),
        nodes_(reinterpret_cast<Pair*>(scratch)),
        times_(times),
        spots_(spots),
        vol_bin_(static_cast<int>(vol_bin)),
        spot_bin_(static_cast<int>(spot_bin)) {}

  TENSORAD_INLINE void start() {
    row_ = -1;
    for (int node = 0; node <= spots_; ++node) {
      for (int i = 0; i < kWidth<T>; ++i) {
        if (vol_bin_ >= 0) vols_[place(node, i)] = {};
        if (spot_bin_ >= 0) nodes_[place(node, i)] = {};
      }
    }
  }

  TENSORAD_INLINE void add(int row, T weight, const SurfacePoint<T>& point,
                           const Lanes<T>& by_vol) {
    if (vol_bin_ >= 0) {
      if (row != row_) enter(row);
      scatter(vols_, point, by_vol, {1 - weight, weight});
    }
    // Moving a node up moves its share of the surface with it.
    if (spot_bin_ >= 0) scatter(nodes_, point, -by_vol * point.slope, {1, 0});
  }

  TENSORAD_INLINE void finish(const Source<T>& spots) {
    if (vol_bin_ >= 0) enter(-1);
    if (spot_bin_ < 0) return;
    total(nodes_,
          [&](int node, Pair sum) { team_.add_own(spot_bin_ + node, sum.earlier / spots[node]); });
  }

 private:
  struct alignas(2 * sizeof(T)) Pair {
    T earlier, later;
  };

  TENSORAD_INLINE static int place(int node, int i) { return (node * kTeamLanes<T>)+team_rank(i); }

  TENSORAD_INLINE static void scatter(Pair* columns, const SurfacePoint<T>& point,
                                      const Lanes<T>& term, Pair shares) {
    const Lanes<T> upper = term * point.blend;
    const Lanes<T> lower = term - upper;
    for (int i = 0; i < kWidth<T>; ++i) {
      Pair* own = columns + place(larger(point.cell[i] - 1, 0), i);
      const auto plus = [&](Pair sum, T x) {
        return Pair{sum.earlier + (x * shares.earlier), sum.later + (x * shares.later)};
      };
      const Pair below = own[0];
      const Pair above = own[kTeamLanes<T>];
      own[0] = plus(below, lane(lower, i));
      own[kTeamLanes<T>] = plus(above, lane(upper, i));
    }
  }

  // A thread totals a node over the lanes, and clears it. Each starts at another lane, so that they
  // read different banks.
  template <class Emit>
  TENSORAD_INLINE void total(Pair* columns, Emit emit) const {
    team_sync();
    for (int node = team_rank(0); node < spots_; node += kTeamThreads) {
      Pair sum{};
#ifdef __CUDACC__
#pragma unroll 8
#endif
      for (int k = 0; k < kTeamLanes<T>; ++k) {
        Pair& own = columns[(node * kTeamLanes<T>)+(k ^ team_rank(0))];
        const Pair term = own;
        own = {};
        sum = {sum.earlier + term.earlier, sum.later + term.later};
      }
      emit(node, sum);
    }
    team_sync();
  }

  TENSORAD_INLINE void enter(int row) {
    if (row_ >= 0) {
      total(vols_, [&](int node, Pair sum) {
        const int bin = vol_bin_ + (row_ * spots_) + node;
        team_.add_own(bin, sum.earlier);
        if (row_ + 1 < times_) team_.add_own(bin + spots_, sum.later);
      });
    }
    row_ = row;
  }

  const Team& team_;
  Pair* vols_;
  Pair* nodes_;
  int times_, spots_;
  int vol_bin_, spot_bin_;
  int row_ = -1;
};

}  // namespace tensorad::TENSORAD_TARGET
