// Interpolation on a zero curve.
//
// Between knots T0 and T1, both interpolations have the form z(t) = z0 + blend * (z1 - z0):
//   linear_zero    blend = (t - T0) gain,             gain = 1 / (T1 - T0)
//   log_discount   blend = (t - T0) (1 + gain) / t,   gain = T0 / (T1 - T0)
// Segment j of K + 1 lies below knot j. A flat end is a segment with no gain.
#pragma once

#include "core/launch.h"
#include "core/pointers.h"
#include "kernels/bonds/operands.h"

namespace tensorad::TENSORAD_TARGET {

template <class N>
struct CurvePoint {
  N rate;
  N blend;
};

template <class N>
struct BlendSlopes {
  N by_time, by_lower, by_upper;
};

// One segment if N is a scalar, or one for each lane.
template <class N>
struct alignas(kPacketAlignment<N>) Segment {
  using T = Element<N>;
  using V = Primal<N>;

  N start{};  // T0
  V until{};  // it holds the times in [start, until)
  N gain{};
  N rate{};  // z0
  N rise{};  // z1 - z0

  [[nodiscard]] TENSORAD_INLINE auto holds(V time) const {
    return time >= primal(start) && time < until;
  }

  [[nodiscard]] TENSORAD_INLINE CurvePoint<N> at(const N& t, Interpolation interpolation) const {
    const N blend = interpolation == kLinearZero
                        ? (t - start) * gain
                        : keep(primal(gain) != V(), (t - start) * (gain + T(1)) / t);
    return {rate + (blend * rise), blend};
  }

  // The derivatives of the blend by t, T0 and T1.
  [[nodiscard]] TENSORAD_INLINE BlendSlopes<N> slopes(const N& t, const N& blend,
                                                      Interpolation interpolation) const {
    if (interpolation == kLinearZero) return {gain, (blend - T(1)) * gain, -blend * gain};
    const auto sloped = primal(gain) != V();
    const N stretch = (gain + T(1)) / t;
    const N blend_per_width = blend * gain / start;
    return {keep(sloped, stretch * start / t), keep(sloped, blend_per_width - stretch),
            keep(sloped, -blend_per_width * gain / (gain + T(1)))};
  }
};

template <class N, class S>
TENSORAD_INLINE void set_lane(Segment<N>& lanes, int i, const Segment<S>& segment) {
  set_lane(lanes.start, i, segment.start);
  set_lane(lanes.until, i, segment.until);
  set_lane(lanes.gain, i, segment.gain);
  set_lane(lanes.rate, i, segment.rate);
  set_lane(lanes.rise, i, segment.rise);
}

// Segment j of a curve. `times` and `rates` are anything that gives an S for a knot's index.
template <class S, class Times, class Rates>
TENSORAD_INLINE Segment<S> make_segment(const Times& times, const Rates& rates, int knots, int j,
                                        Interpolation interpolation) {
  using T = Element<S>;
  // log_discount continues its last slope instead of going flat.
  const bool endless = j == knots || (j == knots - 1 && interpolation == kLogDiscount);
  const T until = endless ? T(kInfinity<T>) : primal(times[j]);
  if (j == 0) return {S(std::numeric_limits<T>::lowest() / 2), until, S(), rates[0], S()};
  const S start = times[j - 1];
  if (j == knots) return {start, until, S(), rates[j - 1], S()};
  const S gain = (interpolation == kLinearZero ? S(T(1)) : start) / (times[j] - start);
  return {start, until, gain, rates[j - 1], rates[j] - rates[j - 1]};
}

// The segments of a call's curves, laid out in the workspace by a small kernel of their own.
// A curve that is not finite, or whose knots do not rise, gets segments of NaN.
template <class S>
class Curves {
 public:
  Curves(const Call& call, int times, int rates, int64_t knots, int64_t interpolation,
         int64_t scenarios = 1)
      : knots_(static_cast<int>(knots)), interpolation_(static_cast<Interpolation>(interpolation)) {
    bool shared = true;
    for (const Views* views : {&call.inputs, call.directions.data(), &call.directions[1]}) {
      shared = shared && (*views)[times].batch_stride == 0 && (*views)[rates].batch_stride == 0;
    }
    const int64_t count = (shared ? 1 : call.batch) * scenarios;
    batch_stride_ = shared ? 0 : scenarios * (knots + 1);
    segments_ = call.context.allocate<Segment<S>>(count * (knots + 1));
    for_each_team<char>(
        call.context, count, knots, 0,
        Fill{*this, input_source<S>(call, times), input_source<S>(call, rates), scenarios});
  }

  [[nodiscard]] TENSORAD_HOST_INLINE int knots() const { return knots_; }
  [[nodiscard]] TENSORAD_INLINE Interpolation interpolation() const { return interpolation_; }
  [[nodiscard]] TENSORAD_INLINE Segment<S>* row(int64_t row) const {
    return segments_ + (row * batch_stride_);
  }

  // The same for a whole team, until its next call. On the GPU a short curve is copied to shared
  // memory: even a load that hits L1 queues there behind the flows that are on their way.
  [[nodiscard]] TENSORAD_INLINE const Segment<S>* row_for_team(int64_t r) const {
#ifdef __CUDACC__
    constexpr int kMaxShared = 16;
    if constexpr (kDepth<S> == 0) {
      __shared__ alignas(Segment<S>) char copies[driver::kWarps][kMaxShared * sizeof(Segment<S>)];
      if (knots_ < kMaxShared) {
        auto* copy = reinterpret_cast<Segment<S>*>(copies[threadIdx.x / kWarpSize]);
        team_sync();
        if (team_rank(0) <= knots_) copy[team_rank(0)] = row(r)[team_rank(0)];
        team_sync();
        return copy;
      }
    }
#endif
    return row(r);
  }

  // Of a batch entry's curves, which share their knots, another than the first.
  [[nodiscard]] TENSORAD_INLINE Curves scenario(int64_t index) const {
    Curves moved = *this;
    moved.segments_ += index * (knots_ + 1);
    return moved;
  }

  [[nodiscard]] TENSORAD_INLINE bool is_valid(int64_t r) const {
    return is_finite(primal(row(r)->gain));
  }

  struct Fill;

 private:
  int knots_;
  Interpolation interpolation_;
  int64_t batch_stride_;
  Segment<S>* segments_;
};

template <class S>
struct Curves<S>::Fill {
  Curves curves;
  Source<S> times;
  Source<S> rates;
  int64_t scenarios;

  struct Rates {
    Source<S> all;
    int64_t first;
    TENSORAD_INLINE S operator[](int k) const { return all[first + k]; }
  };

  TENSORAD_INLINE void operator()(int64_t task, char* /*scratch*/) const {
    const int64_t row = scenarios == 1 ? task : task / scenarios;
    const int64_t scenario = task - (row * scenarios);
    const Source<S> knot = times.row(row);
    const Rates rate{rates.row(row), scenario * curves.knots()};
    bool sound = true;
    for (int k = team_rank(0); k < curves.knots(); k += kTeamThreads) {
      const auto time = primal(knot[k]);
      const bool may_be_zero = k == 0 && curves.interpolation() == kLinearZero;
      const auto before = k == 0 ? 0 : primal(knot[k - 1]);
      sound = sound && is_finite(time) && is_finite(primal(rate[k])) &&
              (time > before || (may_be_zero && time == 0));
    }
    const bool valid = team_all(sound);
    for (int j = team_rank(0); j <= curves.knots(); j += kTeamThreads) {
      Segment<S> segment = make_segment<S>(knot, rate, curves.knots(), j, curves.interpolation());
      if (!valid) segment.gain *= S(Element<S>(kNaN<Element<S>>));
      with_padding_set(curves.scenario(scenario).row(row)[j]) = segment;
    }
  }
};

// Reads a curve at one time after another. Each lane keeps its segment in registers, since a bond's
// next flow is usually in the same one or the next.
template <class S>
class CurveCursor {
 public:
  using N = Lanes<S>;

  TENSORAD_INLINE CurveCursor(const Segment<S>* table, int knots, Interpolation interpolation)
      : table_(table), knots_(knots), interpolation_(interpolation) {}

  // Calls leave(lane) before a lane moves to another segment.
  template <class Leave>
  TENSORAD_INLINE CurvePoint<N> at(const N& t, Leave leave) {
    const Conditions<S> inside = current_.holds(primal(t));
    if (!all(inside)) {
      for (int i = 0; i < kWidth<S>; ++i) {
        if (lane(inside, i)) continue;
        leave(i);
        move(i, lane(primal(t), i));
      }
    }
    return current_.at(t, interpolation_);
  }

  TENSORAD_INLINE CurvePoint<N> at(const N& t) {
    return at(t, [](int /*lane*/) {});
  }

  // The knots on either side of a lane's last time. They are the same on a flat end.
  [[nodiscard]] TENSORAD_INLINE int lower(int i) const { return larger(index_[i] - 1, 0); }
  [[nodiscard]] TENSORAD_INLINE int upper(int i) const { return smaller(index_[i], knots_ - 1); }

  [[nodiscard]] TENSORAD_INLINE const N& rise() const { return current_.rise; }
  [[nodiscard]] TENSORAD_INLINE BlendSlopes<N> slopes(const N& t, const N& blend) const {
    return current_.slopes(t, blend, interpolation_);
  }

 private:
  TENSORAD_INLINE void move(int i, Element<S> time) {
    index_[i] = smaller(index_[i] + 1, knots_);
    Segment<S> segment = table_[index_[i]];
    if (!segment.holds(time)) {
      index_[i] = count_up_to(time, knots_, [&](int j) { return table_[j].until; });
      segment = table_[index_[i]];
    }
    set_lane(current_, i, segment);
  }

  const Segment<S>* table_;
  int knots_;
  Interpolation interpolation_;
  int index_[kWidth<S>] = {};
  Segment<N> current_;  // it starts empty
};

}  // namespace tensorad::TENSORAD_TARGET
