// A volatility surface, bilinear in time and log spot and flat outside, laid out for path loops.
//
// Cell c of n + 1 lies below spot node c. Nodes need not be even: a table of even buckets names the
// cell at the start of each, and a lane walks up from there, which it seldom has to.
#pragma once

#include "kernels/montecarlo/state.h"

namespace tensorad::TENSORAD_TARGET {

// How many of `count` rising values are at most x.
template <class At>
TENSORAD_INLINE int count_up_to(double x, int count, At at) {
  int low = 0;
  while (low < count) {
    const int middle = (low + count) / 2;
    if (at(middle) <= x) {
      low = middle + 1;
    } else {
      count = middle;
    }
  }
  return low;
}

template <class S>
struct SurfacePoint {
  Lanes<S> vol, slope;  // by the log spot
  Lanes<S> blend;       // the weight of the cell's upper node
  int cell[kWidth<S>];
};

template <class S>
struct Surface {
  using N = Lanes<S>;
  using T = Element<S>;
  static constexpr int kBuckets = 1024;

  struct alignas(16) Cell {
    S start, gain;
    T until;  // NaN for the last, which nothing passes
  };
  // A cell of one row, and what the next row adds to it.
  struct alignas(16) Patch {
    S vol, rise, later_vol, later_rise;
  };
  struct Ruler {
    T origin, per_unit;
  };

  Cell* cells;
  Patch* patches;
  uint16_t* buckets;
  Ruler ruler;
  int cell_count;

  [[nodiscard]] TENSORAD_INLINE SurfacePoint<S> at(int row, const N& weight, const N& x) const {
    SurfacePoint<S> point;
    const Values<S> position = (primal(x) - ruler.origin) * ruler.per_unit;
    const Values<S> bucket = keep(
        position > T(0), select(position < T(kBuckets - 1), position, Values<S>(T(kBuckets - 1))));
    N start, gain, vol, rise, later_vol, later_rise;  // NOLINT(readability-isolate-declaration)
    for (int i = 0; i < kWidth<S>; ++i) {
      int c = buckets[static_cast<int>(lane(bucket, i))];
      Cell cell = cells[c];
      while (lane(primal(x), i) >= cell.until) cell = cells[++c];
      const Patch patch = patches[(row * cell_count) + c];
      point.cell[i] = c;
      set_lane(start, i, cell.start);
      set_lane(gain, i, cell.gain);
      set_lane(vol, i, patch.vol);
      set_lane(rise, i, patch.rise);
      set_lane(later_vol, i, patch.later_vol);
      set_lane(later_rise, i, patch.later_rise);
    }
    rise += weight * later_rise;
    point.blend = (x - start) * gain;
    point.slope = rise * gain;
    point.vol = vol + (weight * later_vol) + (point.blend * rise);
    return point;
  }

  // The volatility's slope by the later row's weight.
  [[nodiscard]] TENSORAD_INLINE N later_less_earlier(int row, const SurfacePoint<S>& point) const {
    return from_lanes<S>([&](int i) {
      const Patch& patch = patches[(row * cell_count) + point.cell[i]];
      return patch.later_vol + (lane(point.blend, i) * patch.later_rise);
    });
  }
};

// Those of all contracts, in the workspace.
template <class S>
struct Surfaces {
  using T = Element<S>;
  using One = Surface<S>;

  int times, spots;
  typename One::Cell* cells;
  typename One::Patch* patches;
  uint16_t* buckets;
  typename One::Ruler* rulers;

  explicit Surfaces(const Call& call)
      : times(static_cast<int>(call.extent[mc::kSurfaceTimeAxis])),
        spots(static_cast<int>(call.extent[mc::kSurfaceSpotAxis])),
        cells(call.context.allocate<typename One::Cell>(call.batch * (spots + 1))),
        patches(call.context.allocate<typename One::Patch>(call.batch * times * (spots + 1))),
        buckets(call.context.allocate<uint16_t>(call.batch * One::kBuckets)),
        rulers(call.context.allocate<typename One::Ruler>(call.batch)) {}

  [[nodiscard]] TENSORAD_INLINE One of(int64_t contract, typename One::Ruler ruler) const {
    return {cells + (contract * (spots + 1)), patches + (contract * times * (spots + 1)),
            buckets + (contract * One::kBuckets), ruler, spots + 1};
  }
  [[nodiscard]] TENSORAD_INLINE One of(int64_t contract) const {
    return of(contract, rulers[contract]);
  }

  // A team fills one contract's. Whatever the nodes hold, no lookup leaves the tables.
  template <class X>
  TENSORAD_INLINE void fill(const Contract<X, S>& contract) const {
    const auto node = [&](int k) {
      return log(contract(mc::kSurfaceSpots, k) / contract.value(mc::kSpot));
    };
    const double origin = primal(node(0));
    const double width = (primal(node(spots - 1)) - origin) / (One::kBuckets - 1);
    const One own =
        of(contract.number, {static_cast<T>(origin), static_cast<T>(width > 0 ? 1 / width : 0)});
    if (team_rank(0) == 0) rulers[contract.number] = own.ruler;
    for (int c = team_rank(0); c <= spots; c += kTeamThreads) {
      const bool flat = c == 0 || c == spots;
      own.cells[c] = {flat ? S() : static_cast<S>(node(c - 1)),
                      flat ? S() : static_cast<S>(X(1.0) / (node(c) - node(c - 1))),
                      c == spots ? T(kNaN<T>) : static_cast<T>(primal(node(c)))};
    }
    for (int i = team_rank(0); i < times * (spots + 1); i += kTeamThreads) {
      const int row = i / (spots + 1);
      const int c = i % (spots + 1);
      const auto vol = [&](int later, int k) {
        const int64_t start = int64_t{smaller(row + later, times - 1)} * spots;
        return contract(mc::kSurfaceVols, start + smaller(larger(k, 0), spots - 1));
      };
      const auto rise = [&](int later) { return vol(later, c) - vol(later, c - 1); };
      own.patches[i] = {static_cast<S>(vol(0, c - 1)), static_cast<S>(rise(0)),
                        static_cast<S>(vol(1, c - 1) - vol(0, c - 1)),
                        static_cast<S>(rise(1) - rise(0))};
    }
    team_sync();  // the cells are read below
    for (int b = team_rank(0); b < One::kBuckets; b += kTeamThreads) {
      const double start = origin + (width * (b - 0.05));  // a margin for the lanes' rounding
      const int cell = count_up_to(start, spots, [&](int c) { return own.cells[c].until; });
      own.buckets[b] = static_cast<uint16_t>(b == 0 ? 0 : cell);
    }
  }
};

}  // namespace tensorad::TENSORAD_TARGET
