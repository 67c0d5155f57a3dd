// A volatility surface, bilinear in time and log spot and flat outside, laid out for path loops.
//
// Cell c starts at spot node c, and the last is flat. If the nodes are even in log spot, to
// rounding, a product finds the cell. Otherwise a table of even buckets names the cell at the start
// of each, and a lane walks up from there, which it seldom has to.
#pragma once

#include "kernels/montecarlo/state.h"

namespace tensorad::TENSORAD_TARGET {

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
  // From a log spot to a position among the cells, or if they are uneven among the buckets.
  struct Ruler {
    T per_unit, offset, last;
    bool is_even;
  };

  Cell* cells;
  Patch* patches;
  uint16_t* buckets;
  Ruler ruler;

  // `row` is the place of a row's first patch.
  [[nodiscard]] TENSORAD_INLINE SurfacePoint<S> at(int row, const N& weight, const N& x,
                                                   bool is_even) const {
    SurfacePoint<S> point;
    const Values<S> position = (primal(x) * ruler.per_unit) + ruler.offset;
    point.blend = split_position<T>(position, ruler.last, point.cell);
    N gain = keep(position >= T(0), N(ruler.per_unit));
    if (!is_even) {
      N start;
      for (int i = 0; i < kWidth<S>; ++i) {
        unsigned c = buckets[point.cell[i]];
        Cell cell = cells[c];
        while (lane(primal(x), i) >= cell.until) cell = cells[++c];
        point.cell[i] = static_cast<int>(c);
        set_lane(start, i, cell.start);
        set_lane(gain, i, cell.gain);
      }
      gain = keep(primal(x) >= primal(start), gain);
      point.blend = (x - start) * gain;
    }
    N vol, rise, later_vol, later_rise;  // NOLINT(readability-isolate-declaration)
    for (int i = 0; i < kWidth<S>; ++i) {
      const Patch patch = patches[row + point.cell[i]];
      set_lane(vol, i, patch.vol);
      set_lane(rise, i, patch.rise);
      set_lane(later_vol, i, patch.later_vol);
      set_lane(later_rise, i, patch.later_rise);
    }
    rise += weight * later_rise;
    point.slope = rise * gain;
    point.vol = vol + (weight * later_vol) + (point.blend * rise);
    return point;
  }

  // The volatility's slope by the later row's weight.
  [[nodiscard]] TENSORAD_INLINE N later_less_earlier(int row, const SurfacePoint<S>& point) const {
    return from_lanes<S>([&](int i) {
      const Patch& patch = patches[row + point.cell[i]];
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
        cells(call.context.allocate<typename One::Cell>(call.batch * spots)),
        patches(call.context.allocate<typename One::Patch>(call.batch * times * spots)),
        buckets(call.context.allocate<uint16_t>(call.batch * One::kBuckets)),
        rulers(call.context.allocate<typename One::Ruler>(call.batch)) {}

  [[nodiscard]] TENSORAD_INLINE One of(int64_t contract, typename One::Ruler ruler) const {
    return {settled(cells + (contract * spots)), settled(patches + (contract * times * spots)),
            settled(buckets + (contract * One::kBuckets)), ruler};
  }
  [[nodiscard]] TENSORAD_INLINE One of(int64_t contract) const {
    return of(contract, rulers[contract]);
  }

  // Fills a share of one contract's. Whatever the nodes hold, no lookup leaves the tables.
  template <class X>
  TENSORAD_INLINE void fill(const Contract<X, S>& contract, Share share) const {
    const One own = of(contract.number, measure(contract));
    if (share.first == 0) with_padding_set(rulers[contract.number]) = own.ruler;
    for (int i = share.first; i < times * spots; i += share.stride) {
      const auto vol = [&](int later, int above) {
        const int64_t start = int64_t{smaller((i / spots) + later, times - 1)} * spots;
        return contract(mc::kSurfaceVols, start + smaller((i % spots) + above, spots - 1));
      };
      const auto rise = [&](int later) { return vol(later, 1) - vol(later, 0); };
      own.patches[i] = {static_cast<S>(vol(0, 0)), static_cast<S>(rise(0)),
                        static_cast<S>(vol(1, 0) - vol(0, 0)), static_cast<S>(rise(1) - rise(0))};
    }
    if (own.ruler.is_even) return;
    for (int c = share.first; c < spots; c += share.stride) {
      const X start = node(contract, c);
      const X end = c + 1 < spots ? node(contract, c + 1) : X(kNaN<double>);
      with_padding_set(own.cells[c]) = {
          static_cast<S>(start), c + 1 < spots ? static_cast<S>(X(1.0) / (end - start)) : S(),
          static_cast<T>(primal(end))};
    }
    for (int b = share.first; b < One::kBuckets; b += share.stride) {
      // With a margin for the lanes' rounding.
      const double start =
          contract.value(mc::kSpot) * exp((b - 0.05 - own.ruler.offset) / own.ruler.per_unit);
      const auto upper_node = [&](int c) { return contract.value(mc::kSurfaceSpots, c + 1); };
      own.buckets[b] =
          static_cast<uint16_t>(b == 0 ? 0 : count_up_to(start, spots - 1, upper_node));
    }
  }

 private:
  template <class X>
  TENSORAD_INLINE static X node(const Contract<X, S>& contract, int k) {
    return log(contract(mc::kSurfaceSpots, k) / contract.value(mc::kSpot));
  }

  // By a whole team. Dual numbers need the cells, which carry the nodes' tangents.
  template <class X>
  [[nodiscard]] TENSORAD_INLINE typename One::Ruler measure(const Contract<X, S>& contract) const {
    const double origin = primal(node(contract, 0));
    const double span = primal(node(contract, spots - 1)) - origin;
    const double width = span / (spots - 1);
    const double rounding = smaller(8.0 * kEpsilon<T>, 1e-3 * width);
    const bool is_even =
        kDepth<S> == 0 &&
        team_all(contract.holds(mc::kSurfaceSpots, [&](double /*spot*/, int64_t k) {
          return abs(primal(node(contract, static_cast<int>(k))) - origin -
                     (static_cast<double>(k) * width)) <= rounding;
        }));
    const int last = (is_even ? spots : One::kBuckets) - 1;
    const double per_unit = span > 0 ? last / span : 0;
    double offset = -origin * per_unit;
    // A spot on a node starts in the cell above it, on every device.
    if (is_even && abs(offset - rint(offset)) * width <= rounding) offset = rint(offset);
    return {static_cast<T>(per_unit), static_cast<T>(offset), static_cast<T>(last), is_even};
  }
};

}  // namespace tensorad::TENSORAD_TARGET
